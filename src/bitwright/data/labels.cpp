#include "bitwright/data/labels.h"

#include <cmath>

#include "bitwright/base/csv.h"
#include "bitwright/base/plain_text.h"
#include "bitwright/data/arrays.h"

namespace bitwright {
namespace {

int64_t class_of(double label, int64_t classes, const std::string& place) {
  if (label >= 0 && label < static_cast<double>(classes) && label == std::floor(label)) {
    return static_cast<int64_t>(label);
  }
  throw error("{}: the label {} is none of the model's {} classes; number them from 0 to {}", place, label, classes,
              classes - 1);
}

const Array& labels_among(const std::vector<Array>& arrays) {
  const auto named = std::ranges::find(arrays, "labels", &Array::name);
  if (named != arrays.end()) return *named;
  if (arrays.size() == 1) return arrays[0];
  throw error("none of its {} is named 'labels'", counted(arrays.size(), "array"));
}

std::vector<int64_t> from_arrays(const std::vector<Array>& arrays, const Samples& samples, Answers answers,
                                 const Workers& workers) {
  const Array& array = labels_among(arrays);
  if (array.dtype == DType::Unknown) throw error("it holds {}; give each sample's class as a number", array.contents);
  const int64_t size = element_count(array.shape);
  const auto wanted = static_cast<int64_t>(samples.count) * answers.count;
  // The rows that fill no last batch are in no sample.
  if (size < wanted || size >= wanted + answers.count) {
    throw error("it holds {} in the shape {}, but the data needs {}; give one class number for each {}",
                counted(size, "label"), to_text(array.shape), wanted, answers.count == 1 ? "sample" : "answer");
  }
  const std::vector<double> numbers = array.read(workers).to_vector<double>();
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < wanted; ++i) {
    labels.push_back(class_of(numbers[i], answers.classes, samples.name(i / answers.count)));
  }
  return labels;
}

struct Columns {
  char separator = ',';
  size_t header_line = 0;  ///< 0 if there is none.
  size_t file = 0;
  size_t label = 1;
};

/// A header tells the separator and the columns. Without one, the first row of a file and a number does.
Columns columns_of(std::string_view text) {
  std::optional<Columns> plain;
  for (const char separator : kCsvSeparators) {
    for (CsvRows rows(text, separator); rows.next();) {
      const std::vector<std::string>& cells = rows.cells();
      const auto column = [&](std::initializer_list<std::string_view> headings) -> size_t {
        const auto fits = [&](const std::string& cell) { return std::ranges::count(headings, lower_case(cell)) > 0; };
        return std::ranges::find_if(cells, fits) - cells.begin();
      };
      const size_t file = column({"file", "filename", "file_name", "path", "image"});
      const Columns own{separator, rows.line(), file, column({"label", "class"})};
      if (std::max(own.file, own.label) < cells.size()) return own;
      if (!plain && cells.size() == 2 && number_in<double>(cells[1])) plain = Columns{separator};
    }
  }
  // As in the lists that come with ImageNet.
  for (CsvRows rows(text, ' '); !plain && rows.next();) {
    if (rows.cells().size() == 2 && number_in<double>(rows.cells()[1])) plain = Columns{' '};
  }
  if (!plain) throw error("it has no header 'file,label', and no row of a file and a number");
  return *plain;
}

/// By the files' paths as the table spells them.
std::unordered_map<std::string, int64_t> table_in(std::string_view text, int64_t classes) {
  const Columns columns = columns_of(text);
  std::unordered_map<std::string, int64_t> table;
  for (CsvRows rows(text, columns.separator); rows.next();) {
    const std::vector<std::string>& cells = rows.cells();
    if (cells.empty() || rows.line() <= columns.header_line) continue;
    const std::string place = fmt::format("line {}", rows.line());
    const bool is_whole = cells.size() > std::max(columns.file, columns.label) && !cells[columns.file].empty();
    const std::optional<double> number = is_whole ? number_in<double>(cells[columns.label]) : std::nullopt;
    if (!number && cells[0].starts_with('#')) continue;
    if (!number) {
      throw error("{}: '{:.80}' is not a file and the number of its class", place,
                  join(cells, std::string(1, columns.separator)));
    }
    std::string file = cells[columns.file];
    std::ranges::replace(file, '\\', '/');
    const int64_t label = class_of(*number, classes, place);
    if (table.try_emplace(Path(file).lexically_normal(), label).first->second != label) {
      throw error("{}: '{}' has another label further up; keep one", place, file);
    }
  }
  return table;
}

/// Names that look alike can differ in their bytes.
std::string_view advice_for(const Path& unlisted) {
  const std::string name = unlisted.filename();
  if (std::ranges::none_of(name, [](unsigned char byte) { return byte >= 0x80; })) {
    return "name each file of the data, or give an .npy in the samples' order";
  }
  return "if it seems to have one, the table is not UTF-8, or only one of the two holds accents apart from their "
         "letters, as macOS does; copy the name from the folder, and save the table as UTF-8";
}

/// The row that names the longest end of the sample's path. No row may serve two samples.
std::vector<int64_t> from_table(std::string_view text, const Samples& samples, Answers answers) {
  if (answers.count > 1) {
    throw error("the model gives {} answers at a time, and a table has one for a file; give an .npy", answers.count);
  }
  const auto table = table_in(text, answers.classes);
  std::unordered_map<std::string, std::string> users;
  std::vector<int64_t> labels;
  for (size_t i = 0; i < samples.count; ++i) {
    const std::string name = samples.name(i);
    std::string end = std::filesystem::absolute(name).lexically_normal();
    while (!table.contains(end) && end.find('/') != std::string::npos) end.erase(0, end.find('/') + 1);
    if (!table.contains(end)) throw error("it has no row for {}; {}", name, advice_for(name));
    if (const std::string& other = users.try_emplace(end, name).first->second; other != name) {
      throw error("the row '{}' fits both {} and {}; name the files with their folders", end, other, name);
    }
    labels.push_back(table.at(end));
  }
  return labels;
}

std::vector<int64_t> from_file(const Path& path, const Samples& samples, Answers answers, const Workers& workers) {
  if (is_array_file(path)) {
    return at_place(path, [&] { return from_arrays(arrays_in(path), samples, answers, workers); });
  }
  const std::string text = read_plain_text(path, kMostListBytes);
  return at_place(path, [&] { return from_table(text, samples, answers); });
}

}  // namespace

Labels::Labels(const Data& source, const Samples& samples, Answers answers, const Workers& workers)
    : answers_(answers) {
  if (const auto* path = std::get_if<Path>(&source)) {
    values_ = from_file(*path, samples, answers, workers);
  } else if (const auto* arrays = std::get_if<NamedArrays>(&source)) {
    values_ = at_place("labels", [&] { return from_arrays(arrays_in(*arrays), samples, answers, workers); });
  } else {
    throw usage_error("labels are a file, or an array with each sample's class as a number");
  }
  for (size_t i = 0; i < samples.count; ++i) places_.emplace(samples.name(i), i);
}

}  // namespace bitwright
