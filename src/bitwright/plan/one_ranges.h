#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::one {

/// The recorded range of each value, where there is one. Codes pass into and out of a called body as they are, so all
/// the values on one path through a loop or a branch get the hull of their ranges.
std::vector<std::optional<Range>> tied_ranges(const Graph& graph);

}  // namespace bitwright::one
