#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// The main body and those that it calls as a typed ONNX graph (see Format), with the same value names and layouts.
/// An op with no rule is left out with all that follows from it; the values that lead up to it become outputs.
Graph to_onnx(Graph graph);

/// Why to_onnx() has no rule for this node; empty if it has one.
std::string onnx_obstacle(const Graph& graph, const Node& node);

}  // namespace bitwright::tflite_format
