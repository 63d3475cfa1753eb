#pragma once

#include <string>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// A line per node, for tests and debugging: `y = Conv(x, w:float32[4,3,3,3]) group=1`. Constants show their type and
/// shape, not their elements.
std::string to_text(const Graph& graph);

/// The ops in running order: "Conv Relu Gemm".
std::string ops_text(const Graph& graph);

}  // namespace bitwright
