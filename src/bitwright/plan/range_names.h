#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/range_table.h"

namespace bitwright {

/// For each row, the value of `graph` that it names: by a tensor's name, or as MXNet names a node's output or input
/// (conv0_output, conv0_data). kNone for one of `original` that preparing has folded away. Throws, suggesting near
/// names, for one that neither graph has, and for two rows that give one name different ranges.
std::vector<ValueId> listed_values(const RangeTable& table, const Graph& graph, const Graph& original,
                                   const Format& format);

}  // namespace bitwright
