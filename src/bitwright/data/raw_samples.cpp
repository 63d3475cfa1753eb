#include "bitwright/data/raw_samples.h"

#include <iomanip>
#include <sstream>

#include "bitwright/base/plain_text.h"
#include "bitwright/data/arrays.h"
#include "bitwright/data/conform.h"

namespace bitwright {
namespace {

namespace fs = std::filesystem;

/// One for all inputs, or one for each.
using Files = std::vector<std::string>;

Shape raw_shape(const Value& input) {
  Shape shape = input.shape ? sizes_of(*input.shape) : Shape{};
  if (!shape.empty() && shape[0] < 0) shape[0] = 1;
  if (!input.shape || std::ranges::any_of(shape, [](int64_t size) { return size < 0; })) {
    throw error("raw data has no shape, and input '{}' leaves its own open; give --input-shape, or save .npz files",
                input.name);
  }
  if (input.dtype == DType::Unknown) throw error("input '{}' is not a tensor of numbers", input.name);
  return shape;
}

void require_size(uint64_t size, const std::vector<Value>& inputs) {
  uint64_t needed = 0;
  std::vector<std::string> parts;
  for (const Value& input : inputs) {
    const Shape shape = raw_shape(input);
    needed += byte_count(input.dtype, shape);
    parts.push_back(fmt::format("'{}' {} {}", input.name, to_text(input.dtype), to_text(shape)));
  }
  if (size == needed) return;
  throw error("it has {} bytes, but as raw data for {} it needs {}; give raw files of that size, or .npz files", size,
              join_some(parts), needed);
}

Sample read_file(const std::string& path, const std::vector<Value>& inputs) {
  return at_place(path, [&] {
    const OpenFile file(path);
    require_size(file.size(), inputs);
    return raw_sample(file.read(0, file.size()), inputs);
  });
}

Samples samples_of(std::vector<Files> all, const std::vector<Value>& inputs) {
  const auto files = std::make_shared<const std::vector<Files>>(std::move(all));
  Samples samples{.count = files->size(), .name = [files](size_t i) { return join(files->at(i), " "); }};
  samples.read = [files, inputs](size_t index) {
    const Files& own = files->at(index);
    if (own.size() == 1) return read_file(own[0], inputs);
    Sample sample;
    for (size_t i = 0; i < own.size(); ++i) sample.push_back(read_file(own[i], {inputs[i]}).at(0));
    return sample;
  };
  return samples;
}

/// The file that a list in `folder` means by `name`, which may have Windows's separators; empty if there is none.
std::string locate(std::string name, const Path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder / name, ignored) && !fs::exists(name, ignored)) std::ranges::replace(name, '\\', '/');
  const Path beside = folder / name;
  if (!fs::is_regular_file(beside, ignored)) return fs::is_regular_file(name, ignored) ? name : "";
  if (fs::is_regular_file(name, ignored) && !fs::equivalent(name, beside, ignored)) {
    throw error("'{}' is one file beside the list and another in the working folder; give its full path", name);
  }
  return beside;
}

Files files_on(const std::string& line, const Path& folder, size_t inputs) {
  // A lone name may hold spaces without being quoted.
  if (std::string file = locate(line, folder); !file.empty()) return {file};
  Files files;
  std::istringstream words(line);
  for (std::string word; words >> std::quoted(word, '"', '\0');) {
    files.push_back(locate(word, folder));
    if (files.back().empty()) {
      throw error("there is no file '{:.200}' beside the list or in the working folder; each line must name raw files",
                  word);
    }
  }
  if (files.size() != 1 && files.size() != inputs) {
    throw error("it names {}, but the model has {}; name one file for each, or one for all",
                counted(files.size(), "file"), counted(inputs, "input"));
  }
  return files;
}

}  // namespace

Sample raw_sample(const Bytes& bytes, const std::vector<Value>& inputs) {
  require_size(bytes.view.size(), inputs);
  Sample sample;
  size_t offset = 0;
  for (const Value& input : inputs) {
    const Shape shape = raw_shape(input);
    const size_t size = byte_count(input.dtype, shape);
    sample.push_back(conform(Tensor(input.dtype, shape, bytes.slice(offset, size)), input));
    offset += size;
  }
  return sample;
}

Samples raw_folder_samples(const Path& folder, const std::vector<Value>& inputs) {
  std::vector<Files> files;
  try {
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      if (entry.is_regular_file() && !entry.path().filename().string().starts_with('.'))
        files.push_back({entry.path()});
    }
  } catch (const fs::filesystem_error& failure) {
    throw error("{}: cannot list it ({}); check the path", folder.string(), failure.code().message());
  }
  if (files.empty()) {
    throw error("{}: no samples in it; give a folder of .npz, .npy, JPEG, PNG, .pb or raw files", folder.string());
  }
  std::ranges::sort(files);
  return samples_of(std::move(files), inputs);
}

Samples raw_list_samples(const Path& list, const std::vector<Value>& inputs) {
  const std::string text = read_plain_text(list, kMostListBytes);
  std::vector<Files> files;
  std::string_view rest = text;
  for (size_t number = 1; !rest.empty(); ++number) {
    const std::string line(trim(take_line(rest)));
    if (line.empty()) continue;
    const std::string place = fmt::format("{}, line {}", list.string(), number);
    files.push_back(at_place(place, [&] { return files_on(line, list.parent_path(), inputs.size()); }));
  }
  if (files.empty()) throw error("{}: no samples in it; name the raw files of one sample on each line", list.string());
  return samples_of(std::move(files), inputs);
}

}  // namespace bitwright
