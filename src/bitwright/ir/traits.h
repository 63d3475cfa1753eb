// What shared code may know about a node. Each format fills this in from a table, so no algorithm compares op names.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// What an input is to its node.
enum class Role : uint8_t {
  Other,      ///< Indices, sizes and settings: never quantized.
  Data,       ///< Real numbers, computed or constant.
  Weight,     ///< The constant factor of a layer.
  Bias,       ///< Added to the product of a layer's first Data input and its Weight.
  ShapeOnly,  ///< Only its shape is read, so any encoding will do.
  Hidden,     ///< A recurrent layer's last output.
  Cell,       ///< An LSTM's cell state.
};

enum class OpKind : uint8_t {
  Other,
  Layer,      ///< Sums products of its Data input and a constant Weight.
  Recurrent,  ///< A layer with several Weights, that also reads its own last output.
  Move,       ///< Copies or selects elements, and computes nothing.
  Clamp,      ///< Limits its input to `clamp`, and does nothing else.
};

/// What a layer reads for one position of its output. A dense layer has no kernel, and reads rows of `channels`.
struct Window {
  int64_t channels = 0;  ///< 0 where the layer reads its input in another way.
  int64_t groups = 1;
  bool channels_last = true;
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads;  ///< Before each axis, and then after each.
  bool same_padding = false;
  bool transposed = false;

  /// Of the layer's input and of its output, given their rank.
  int channel_axis(int rank) const { return channels_last ? rank - 1 : 1; }
  bool valid() const {
    const auto steps = [&](const Shape& own) {
      return own.size() == kernel.size() && std::ranges::all_of(own, [](int64_t step) { return step > 0; });
    };
    return !kernel.empty() && steps(strides) && steps(dilations) && pads.size() == 2 * kernel.size();
  }
  int64_t width() const { return element_count(kernel) * channels / groups; }
};

struct Traits {
  OpKind kind = OpKind::Other;
  std::vector<Role> roles;  ///< One per input.
  /// The weight's axis that counts output channels; -1 if no axis does.
  int weight_axis = -1;
  /// The weight's axes as output channels, kernel positions, input channels. Empty if it is no such single matrix.
  std::vector<int> weight_order;
  /// For a layer: how many channels it reads and writes in all, and in how many independent groups.
  int64_t input_channels = 0;
  int64_t output_channels = 0;
  int64_t groups = 1;
  Window window;
  int bias_slot = -1;       ///< The input that is a layer's bias, or would be if it had one.
  bool adds = false;        ///< Its output, before any clamp, is the sum of its Data inputs.
  bool multiplies = false;  ///< The same for their product.
  bool averages = false;    ///< Each element of its output is a mean of elements of its first input.
  bool reshapes = false;    ///< Its output holds its first input's elements, in their order.
  /// For a norm: the inputs by which its first output is multiplied and then shifted, as its last steps.
  int gain_slot = -1;
  int offset_slot = -1;
  int table_slot = -1;  ///< For a move that picks rows of a constant matrix, such as an embedding: that input.
  /// For a recurrent layer: the Weight input that each Bias input is added to, and the output that repeats its state.
  std::map<int, int> bias_weights;
  int hidden_output = -1;
  /// The limits that the node itself puts on its output.
  Range clamp = Range::unbounded();
  /// Why this node cannot compute on integers even where others of its op can; else empty.
  std::string obstacle;

  bool depthwise() const { return groups > 1 && groups == input_channels && groups == output_channels; }

  /// Whether it multiplies the rows along its input's last axis by one matrix.
  bool dense() const {
    return kind == OpKind::Layer && window.channels > 0 && window.kernel.empty() && weight_order.size() == 2;
  }

  bool weighted() const { return kind == OpKind::Layer || kind == OpKind::Recurrent; }

  /// The inputs with this role that the node does not omit.
  std::vector<int> all(const Node& node, Role role) const {
    std::vector<int> found;
    for (int i = 0; i < std::ssize(roles); ++i) {
      if (roles[i] == role && node.inputs[i] != kNone) found.push_back(i);
    }
    return found;
  }

  /// The first input with this role, or -1.
  int find(Role role) const {
    const auto found = std::ranges::find(roles, role);
    return found == roles.end() ? -1 : static_cast<int>(found - roles.begin());
  }
};

}  // namespace bitwright
