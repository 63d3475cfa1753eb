// Rewrites for targets that hold every value as codes. Each needs inferred shapes, and returns a tidy graph.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// Turns each layer norm that is spelled as means, a root and a quotient into a LayerNormalization, whose kernel does
/// not round the squares. It does nothing below opset 17.
Graph fuse_layer_norms(Graph graph);

/// Turns x * 0.5 * (1 + Erf(x / sqrt(2))), in any order, into a Gelu. It does nothing below opset 20.
Graph fuse_gelus(Graph graph);

/// An attention mask adds a huge negative constant before a Softmax, and no range could hold both that and the scores.
/// Raises such constants to `value`, and notes that.
Graph soften_masks(Graph graph, float value, std::vector<std::string>& notes);

}  // namespace bitwright::onnx_format
