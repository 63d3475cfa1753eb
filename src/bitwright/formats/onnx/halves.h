// ONNX's side of computing in float16 and bfloat16.
#pragma once

#include "bitwright/ir/builder.h"
#include "bitwright/plan/retyping.h"

namespace bitwright::onnx_format {

/// From the op's schema at the model's opset. An op without one takes the type at all its float32 ports.
Retyping retyping(const Graph& graph, const Node& node, DType type);

/// Adds nodes whose result no partial sum inside `node` can pass, in whatever order a kernel adds. Returns that
/// result, or kNone if the node has no such sums. Needs opset 13.
ValueId add_inner_sums(Builder& builder, const Node& node);

/// Whether a node of a stored graph does more with values of this type than convert them or lay them out.
bool computes_in(const Graph& graph, DType type);

/// Before lowering: the model's own Casts agree with the types of their outputs, and go if they change nothing.
Graph retype_casts(Graph typed);

/// The outputs of the layers that read half activations and the codes of their weights.
std::vector<ValueId> half_layers_with_codes(const Graph& typed);
/// After lowering: those of these layers that still have their own op read their weights through a Cast.
void narrow_weights(Graph& graph, const std::vector<ValueId>& layers);
/// The reverse, once the weights are lifted.
void lift_narrowed_weights(Graph& graph);

/// ONNX Runtime 1.32 crashes as it loads a Transpose of the first axis, then a Cast, its own or the file's, and then a
/// MatMul whose operands may differ in rank. A Sum of one term keeps them apart. The graph must be sorted.
Graph shield_transposes(Graph graph);

}  // namespace bitwright::onnx_format
