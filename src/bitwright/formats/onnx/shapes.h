#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// Fills in the types and shapes that libonnx can infer, in every body and also past the ops of fused_ops.h. What it
/// cannot infer stays as it was, and a model that it rejects or that is too new for it comes back unchanged. Ids stay
/// valid.
/// With `follow_arithmetic` it also works out the elements of short vectors, such as the result of a Shape.
Graph infer_shapes(Graph graph, bool follow_arithmetic = true);

/// A line for each node whose inputs, outputs or attributes are not those of its op. Unknown ops pass.
std::vector<std::string> schema_faults(const Graph& graph);

}  // namespace bitwright::onnx_format
