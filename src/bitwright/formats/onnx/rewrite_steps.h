// The steps of rewrites.h, a file each. All work in every body, and return a tidy graph.
#pragma once

#include "bitwright/ir/builder.h"
#include "bitwright/ir/uses.h"

namespace bitwright::onnx_format {

/// Constant nodes become constants, and constants leave the lists of inputs.
Graph lift_constants(Graph graph);

/// Float16 and bfloat16 become float32, with Casts at the model's inputs and outputs and around ops that are not known.
Graph widen_halves(Graph graph);

/// Drops Identity, inference-mode Dropout and Casts that change nothing. An Identity stays where an output needs it.
Graph drop_identities(Graph graph);
/// Only those Casts.
Graph drop_idle_casts(Graph graph);

/// An AveragePool loses dilations of 1, and a Range reads scalars.
Graph in_strict_forms(Graph graph);

/// Pad with zeros, Conv -> Conv.
Graph fold_pads(Graph graph);

/// Multiplies alpha and beta into a Gemm's constants, and gives its bias the shape [N].
Graph simplify_gemms(Graph graph);

/// Layer, then any run of BatchNormalization and per-channel Mul, Div, Add and Sub -> layer.
Graph fold_affine(Graph graph);

/// Layer, MaxPool, Relu -> layer, Relu, MaxPool, in which the Relu can fuse with the layer.
Graph relu_before_pool(Graph graph);

/// The node that writes `id`, if it is this standard op. Null otherwise, and for kNone.
const Node* producer_if(const Graph& graph, const Uses& uses, ValueId id, std::string_view op);

/// Gives the output of each Constant node that holds a tensor its data, and removes the node. The graph needs tidy().
void inline_constants(Graph& graph);

/// Makes `data` an input of a node. The old constant keeps its name and takes the data if nothing else sees it.
void set_constant_input(Builder& builder, const Uses& uses, Use input, Tensor data);

}  // namespace bitwright::onnx_format
