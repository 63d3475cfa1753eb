// Ranges by tensor name, in a file that people edit. docs/mxnet-options.md describes its two forms.
#pragma once

#include "bitwright/base/files.h"
#include "bitwright/numerics/encoding.h"

namespace bitwright {

struct RangeRow {
  std::string name;
  Range range;
  std::string place;  ///< The file and any line that it was read from, for messages.
};
using RangeTable = std::vector<RangeRow>;

/// The content tells JSON from CSV. Every range is finite and in order.
RangeTable read_range_table(const Path& path);

/// As JSON if the name ends in .json, and else as CSV. Reading it gives the very same numbers.
void write_range_table(const RangeTable& table, const Path& path);

}  // namespace bitwright
