// Reverse-mode differentiation, from an ONNX graph to an ONNX graph.
#pragma once

#include <string>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright::training {

struct Derivative {
  /// The graph, with the same ids, inputs and outputs, and the nodes that compute the gradients.
  Graph graph;
  /// By parameter; kNone where no gradient reaches it.
  std::vector<ValueId> gradients;
  /// A line for the user about each kind of node that has no rule, and so stopped a gradient.
  std::vector<std::string> stops;
};

/// The gradients of the sum of `loss`'s elements by `parameters`, which are float32 values of the main body. The graph
/// must be in running order, and in at least the opset of train/term.h.
Derivative differentiate(Graph graph, ValueId loss, const std::vector<ValueId>& parameters);

}  // namespace bitwright::training
