#include "bitwright/base/csv.h"

#include <algorithm>

#include "bitwright/base/text.h"

namespace bitwright {

bool CsvRows::next() {
  cells_.clear();
  line_ = next_line_;
  if (text_.empty()) return false;
  do {
    cells_.push_back(cell());
  } while (take(separator_));
  take('\r');
  take('\n');
  ++next_line_;
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  return true;
}

bool CsvRows::take(char wanted) {
  if (!text_.starts_with(wanted)) return false;
  text_.remove_prefix(1);
  return true;
}

std::string_view CsvRows::take_until(std::string_view stops) {
  const std::string_view run = text_.substr(0, text_.find_first_of(stops));
  text_.remove_prefix(run.size());
  return run;
}

std::string CsvRows::cell() {
  while (take(' ')) continue;
  std::string quoted;
  for (bool open = take('"'); open;) {
    quoted += take_until("\"");
    open = take('"') && take('"');
    if (open) quoted += '"';
  }
  next_line_ += std::ranges::count(quoted, '\n');
  return quoted.append(trim(take_until(std::string{separator_, '\r', '\n'})));
}

}  // namespace bitwright
