// The weights and biases of layers, for folding: float constants, or constants behind the Q/DQ of a trained model.
#pragma once

#include <span>

#include "bitwright/ir/builder.h"
#include "bitwright/ir/uses.h"

namespace bitwright::onnx_format {

/// Where a weight keeps its output channels: along `axis`. A grouped ConvTranspose also splits axis 0 into `groups`,
/// each with channels of its own.
struct ChannelLayout {
  int axis = 0;
  int64_t groups = 1;
};

/// The shape of a float32 or quantized constant; nothing for any other value.
std::optional<Shape> constant_shape(const Graph& graph, const Uses& uses, ValueId id);

/// The real numbers of a value that has a constant_shape().
std::vector<float> constant_reals(const Graph& graph, const Uses& uses, ValueId id);

/// Multiplies each output channel of the layer's weight by its factor. A quantized weight keeps its codes, up to their
/// sign, and gets a scale per channel. Returns false, and changes nothing, where that cannot be done.
bool scale_weight(Builder& builder, const Uses& uses, NodeId layer, ChannelLayout layout,
                  std::span<const double> factors);

}  // namespace bitwright::onnx_format
