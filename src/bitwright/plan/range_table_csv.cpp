// Range tables as spreadsheets and people save them.
#include <array>

#include "bitwright/base/csv.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/range_table_forms.h"

namespace bitwright {
namespace {

constexpr std::string_view kTitle = "bitwright range table";
/// A spreadsheet would take a cell that starts with one of these for a formula, unless an apostrophe comes first.
constexpr std::string_view kGuarded = "=+-@#'\t\r";

struct Layout {
  char separator = ',';
  size_t header_line = 0;                  ///< 0 if there is none.
  std::array<size_t, 3> columns{0, 1, 2};  ///< Of the name, the min and the max.
  size_t width = 3;
};

std::optional<Layout> header_of(const CsvRows& rows, char separator) {
  static const std::array<std::vector<std::string>, 3> headings{
      {{"tensor", "name"}, {"min", "minimum"}, {"max", "maximum"}}};
  Layout layout{.separator = separator, .header_line = rows.line(), .width = rows.cells().size()};
  for (size_t i = 0; i < headings.size(); ++i) {
    const auto found = std::ranges::find_if(rows.cells(), [&](const std::string& cell) {
      return std::ranges::count(headings.at(i), lower_case(trim(cell))) > 0;
    });
    if (found == rows.cells().end()) return std::nullopt;
    layout.columns.at(i) = found - rows.cells().begin();
  }
  return layout;
}

/// The header tells the separator. Without one, a comma is the last choice, as it may also stand inside numbers.
Layout layout_of(std::string_view text) {
  Layout plain;
  for (const char separator : kCsvSeparators) {
    for (CsvRows rows(text, separator); rows.next();) {
      if (const auto header = header_of(rows, separator)) return *header;
      if (rows.cells().size() == plain.width) plain.separator = separator;
    }
  }
  return plain;
}

std::optional<double> number_of(std::string_view cell) {
  constexpr std::string_view kMinus = "\u2212";
  std::string text(trim(cell));
  if (text.starts_with(kMinus)) text.replace(0, kMinus.size(), "-");
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  std::ranges::replace(text, ',', '.');
  return number_in<double>(text);
}

/// As the mark in 1,234 or 1.234, which may be over a thousand.
bool may_group_digits(std::string_view number, char mark) {
  number.remove_prefix(std::min(number.find_first_of("0123456789"), number.size()));
  const size_t place = number.find(mark);
  return place <= 3 && number.size() == place + 4 && !number.starts_with('0');
}

class Reader {
 public:
  Reader(std::string_view text, std::string file) : text_(text), file_(std::move(file)), layout_(layout_of(text)) {}

  RangeTable run() {
    for (CsvRows rows(text_, layout_.separator); rows.next();) {
      if (rows.cells().empty()) continue;
      const std::string place = fmt::format("{}, line {}", file_, rows.line());
      const std::string first = lower_case(rows.cells()[0]);
      if (const size_t title = first.find(kTitle); title != std::string::npos) {
        require_table_version(trim(std::string_view(first).substr(title + kTitle.size())), place);
      } else if (first.starts_with('#') || header_of(rows, layout_.separator)) {
        continue;
      } else if (rows.line() > layout_.header_line || has_numbers(rows.cells())) {
        read_row(rows.cells(), place);
      }
    }
    if (const std::string& doubt = has_decimal_commas_ ? doubtful_point_ : doubtful_comma_; !doubt.empty()) {
      throw error("{} may have decimals or thousands; write all numbers with a point, and none between thousands",
                  doubt);
    }
    return std::move(table_);
  }

 private:
  /// Tells a row of the table from a title above its header.
  bool has_numbers(const std::vector<std::string>& cells) const {
    return cells.size() > std::ranges::max(layout_.columns) && number_of(cells[layout_.columns[1]]) &&
           number_of(cells[layout_.columns[2]]);
  }

  void read_row(std::vector<std::string> cells, const std::string& place) {
    if (cells.size() > layout_.width || cells.size() <= std::ranges::max(layout_.columns)) {
      throw error("{}: '{:.80}' has {}; write a header 'tensor,min,max', and then rows of these three", place,
                  join(cells, std::string(1, layout_.separator)), counted(cells.size(), "cell"));
    }
    std::string& name = cells[layout_.columns[0]];
    if (name.starts_with('\'')) name.erase(0, 1);
    const double min = read_number(cells[layout_.columns[1]], name, place);
    const double max = read_number(cells[layout_.columns[2]], name, place);
    table_.push_back(range_row(name, min, max, place));
  }

  double read_number(const std::string& cell, const std::string& name, const std::string& place) {
    const std::optional<double> number = number_of(cell);
    if (!number) throw error("{}: '{:.40}' in the range of '{}' is not a number such as -1.5", place, cell, name);
    if (may_group_digits(cell, ',')) {
      doubtful_comma_ = fmt::format("{}: '{}'", place, cell);
    } else if (may_group_digits(cell, '.')) {
      doubtful_point_ = fmt::format("{}: '{}'", place, cell);
    } else if (cell.find(',') != std::string::npos) {
      has_decimal_commas_ = true;
    }
    return *number;
  }

  std::string_view text_;
  std::string file_;
  Layout layout_;
  RangeTable table_;
  bool has_decimal_commas_ = false;
  std::string doubtful_comma_;
  std::string doubtful_point_;
};

std::string cell_of(std::string name) {
  if (name.find_first_of(kGuarded) == 0) name.insert(0, "'");
  if (name.find_first_of(",;\t|\"\r\n ") == std::string::npos) return name;
  std::string cell = "\"";
  for (const char letter : name) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace

RangeTable table_from_csv(std::string_view text, const std::string& file) { return Reader(text, file).run(); }

std::string to_csv(const RangeTable& table) {
  std::string text = fmt::format("# {} {}\ntensor,min,max\n", kTitle, kRangeTableVersion);
  for (const RangeRow& row : table) text += fmt::format("{},{},{}\n", cell_of(row.name), row.range.min, row.range.max);
  return text;
}

}  // namespace bitwright
