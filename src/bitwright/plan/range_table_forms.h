// What the files of range_table.h have in common.
#pragma once

#include "bitwright/plan/range_table.h"

namespace bitwright {

/// Throws unless this release reads a table of that version.
void require_table_version(std::string_view version, const std::string& place);
/// Throws unless the numbers can be a range.
RangeRow range_row(std::string name, double min, double max, std::string place);

RangeTable table_from_csv(std::string_view text, const std::string& file);
std::string to_csv(const RangeTable& table);

inline constexpr std::string_view kRangeTableVersion = "1";

}  // namespace bitwright
