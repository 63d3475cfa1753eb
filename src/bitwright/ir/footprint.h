// The memory that a model needs on a device that plans it ahead, as microcontroller runtimes do.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright {

/// The most bytes that values other than constants hold at once, when the nodes run in their order and none works in
/// place. A size that is not fixed counts as 1. The runtime adds its own records and its kernels' scratch space.
uint64_t peak_activation_bytes(const Graph& graph);

}  // namespace bitwright
