#include "bitwright/algorithms/input_scale.h"

#include <numeric>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

/// A model for normalised pixels suits amplitudes under the first, and one for 0..255 those over the second.
constexpr double kMostNormalised = 5;
constexpr double kLeastPixels = 12;

/// What the first layer says about its input.
struct SuitedScale {
  double gain = 0;       ///< The size of its output for an input of size 1.
  double amplitude = 0;  ///< The size of input that it suits.
};

bool is_image(const Value& input) {
  if (input.rank() != 4 || !is_float(input.dtype)) return false;
  const Shape sizes = sizes_of(input.shape.value());
  const auto counts_colours = [](int64_t size) { return size == 1 || size == 3; };
  return counts_colours(sizes[1]) || counts_colours(sizes[3]);
}

class FirstLayer {
 public:
  explicit FirstLayer(const Graph& view) : view_(view), uses_(view) {}

  /// Follows the input through what only moves, shifts or scales it.
  std::optional<SuitedScale> evidence(ValueId input) const {
    double factor = 1;
    for (const Node* node = reader(input); node != nullptr; node = reader(node->outputs[0])) {
      if (node->is("Conv")) return weigh(*node, factor);
      const double operand = std::max(size_of(node->input(0)), size_of(node->input(1)));
      if (node->is("Mul") && operand > 0) {
        factor *= operand;
      } else if (node->is("Div") && size_of(node->input(1)) > 0) {
        factor /= operand;
      } else if (!node->is("Pad") && !node->is("Cast") && !((node->is("Add") || node->is("Sub")) && operand > 0) &&
                 onnx_format::traits(view_, *node).kind != OpKind::Move) {
        break;
      }
    }
    return std::nullopt;
  }

 private:
  const Node* reader(ValueId id) const {
    const NodeId node = id == kNone ? kNone : uses_.only_reader(id);
    return node == kNone || view_.nodes[node].outputs.empty() ? nullptr : &view_.nodes[node];
  }

  /// The root mean square of a constant; 0 for anything else.
  double size_of(ValueId id) const {
    if (view_.constant(id) == nullptr || view_.values[id].data.size() == 0) return 0;
    const std::vector<float> values = view_.values[id].data.to_vector<float>();
    return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / std::ssize(values));
  }

  /// A batch norm has recorded how large the layer's output was in training. Once folded, it leaves a bias of about
  /// that size.
  std::optional<SuitedScale> weigh(const Node& layer, double factor) const {
    const Tensor* weight = view_.constant(layer.input(1));
    if (weight == nullptr || !is_float(weight->dtype()) || weight->size() == 0 || weight->rank() < 3) return {};
    const double depth = static_cast<double>(weight->size()) / static_cast<double>(weight->shape()[0]);
    const double gain = factor * size_of(layer.input(1)) * std::sqrt(depth);
    const Node* next = reader(layer.outputs[0]);
    const bool has_norm = next != nullptr && next->is("BatchNormalization");
    const double output = has_norm ? std::sqrt(size_of(next->input(4))) : size_of(layer.input(2));
    if (!(gain > 0 && output > 0)) return {};
    return SuitedScale{has_norm ? gain / output : gain, output / gain};
  }

  const Graph& view_;
  Uses uses_;
};

}  // namespace

std::string scale_problem(const Graph& stored, const Format& format, const Value& input, Range seen) {
  const bool is_pixels = seen.min >= 0 && seen.max > 64 && seen.max <= 256;
  const bool is_normalised = seen.magnitude() > 0 && seen.magnitude() <= 4;
  if (!is_image(input) || (!is_pixels && !is_normalised)) return "";
  // A range that the file records is no evidence: converters have written 0..255 for any image.
  const Graph view = onnx_format::lift_constants(format.to_onnx(stored));
  const std::optional<SuitedScale> evidence = FirstLayer(view).evidence(view.value_named(input.name));
  if (!evidence) return "";
  // Small biases alone say nothing, and nor do large ones: the weights must also be of the size that goes with them.
  const bool differs = is_pixels ? evidence->amplitude < kMostNormalised && evidence->gain > 0.2
                                 : evidence->amplitude > kLeastPixels && evidence->gain < 0.1;
  if (!differs) return "";
  return fmt::format("input '{}' gets {:.3g} to {:.3g}, but the first layer's weights suit {}", input.name, seen.min,
                     seen.max,
                     is_pixels ? "values near 1; normalise the pixels, as with --mean and --std"
                               : "far larger values; try pixels of 0..255");
}

}  // namespace bitwright
