#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::nn {

/// If a tidy graph has inputs of open size, hides from the branches of its Ifs the sizes of the real numbers that they
/// read from outside. A module runs with fixed sizes, and ONNX Runtime refuses a model if those do not suit a branch,
/// even one that is not taken.
Graph with_opaque_branches(Graph graph);

}  // namespace bitwright::nn
