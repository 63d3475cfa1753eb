// Tables as spreadsheets and people save them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bitwright {

inline constexpr std::string_view kCsvSeparators = ",;\t|";

/// Splits text into rows of cells, where quotes may hold separators, line ends and doubled quotes.
class CsvRows {
 public:
  CsvRows(std::string_view text, char separator) : text_(text), separator_(separator) {}

  /// Returns false at the end. Empty cells at the end of a row are left out.
  bool next();

  const std::vector<std::string>& cells() const { return cells_; }
  size_t line() const { return line_; }

 private:
  bool take(char wanted);
  std::string_view take_until(std::string_view stops);
  std::string cell();

  std::string_view text_;
  char separator_;
  std::vector<std::string> cells_;
  size_t line_ = 0;
  size_t next_line_ = 1;
};

}  // namespace bitwright
