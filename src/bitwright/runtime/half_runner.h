#pragma once

#include "bitwright/runtime/session.h"

namespace bitwright {

/// Runs a stored ONNX graph as hardware with 16-bit floats does. ONNX Runtime's CPU computes most float16 nodes in
/// float32 without rounding between them, which hides an overflow, and has few bfloat16 kernels. Here every node
/// computes in float32, and a probe rounds each result that the graph holds in a half type.
std::shared_ptr<const Runner> half_runner(const Graph& graph, bool integer_kernels, const std::string& name);

}  // namespace bitwright
