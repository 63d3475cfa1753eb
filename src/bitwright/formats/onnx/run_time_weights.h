#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// Replaces the 8-bit constants of `lowered` with float32 ones and a QuantizeLinear, which gives the very same codes.
/// `typed` is the graph that was lowered, and `floats` the one that was planned. A weight keeps its value from there
/// unless that would round to another code. Throws for weights whose codes QuantizeLinear cannot give.
Graph with_run_time_weights(Graph lowered, const Graph& typed, const Graph& floats);

}  // namespace bitwright::onnx_format
