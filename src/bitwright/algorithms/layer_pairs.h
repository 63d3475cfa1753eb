// Which layer of a quantized model stands for which of the float model, whatever tool renamed or folded them.
#pragma once

#include "bitwright/plan/format.h"

namespace bitwright {

/// A typed graph (see Format), and the format whose ops it has.
struct TypedModel {
  Graph graph;
  const Format* format = nullptr;
};

/// A node with the bias and the clamp that follow it, in both models.
struct LayerPair {
  Label label;  ///< In the float model.
  std::string precision;
  std::string float_value;  ///< The names of its result.
  std::string quantized_value;
  std::optional<Encoding> encoding;  ///< Of the result.
  Range clamp = Range::unbounded();  ///< What the float model limits the result to.
  int64_t products = 0;              ///< How many it sums for one element.
  /// Whether the weights leave room for factors by channel (see channel_fit.h). If not, such a factor is an error.
  bool may_be_rescaled = false;
  std::vector<int> copies;         ///< By output channel, as WeightRows counts them. May be empty.
  std::vector<size_t> readers;     ///< The pairs that read the result.
  std::vector<std::string> moves;  ///< The float model's nodes through which they do.
};

/// In running order: the layers with weights, the sums of two branches, and the other nodes that compute in low
/// precision. A node is found by its name or its output's, and else by what it reads and by its weights.
std::vector<LayerPair> pair_layers(const TypedModel& original, const TypedModel& quantized);

}  // namespace bitwright
