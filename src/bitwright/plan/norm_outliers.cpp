#include "bitwright/plan/norm_outliers.h"

#include "bitwright/numerics/quantile.h"

namespace bitwright {
namespace {

constexpr float kLeastOutlier = 8;

/// The last constant by which each channel of a value was multiplied, if only shifts and reshapes came after it.
const Tensor* gains_of(const Graph& graph, const Format& format, const Uses& uses, ValueId value, int64_t channels) {
  const auto per_channel = [&](ValueId id) {
    const Tensor* data = graph.constant(id);
    return data != nullptr && data->rank() > 0 && data->size() == channels && data->shape().back() == channels;
  };
  while (value != kNone && uses.producer(value) != kNone) {
    const Node& node = graph.nodes[uses.producer(value)];
    const Traits traits = format.traits(graph, node);
    const int slot = traits.gain_slot >= 0 ? traits.gain_slot : static_cast<int>(!per_channel(node.input(0)));
    const bool has_constant = per_channel(node.input(slot));
    if (has_constant && (traits.gain_slot >= 0 || traits.multiplies)) return graph.constant(node.input(slot));
    if (!traits.reshapes && !(traits.adds && has_constant)) break;
    value = node.input(traits.reshapes ? 0 : 1 - slot);
  }
  return nullptr;
}

}  // namespace

std::vector<float> factors_from_gains(const Graph& graph, const Format& format, const Uses& uses,
                                      const DenseGroup& group) {
  if (group.inputs.size() != 1 || !group.tables.empty()) return {};
  const Tensor* stored = gains_of(graph, format, uses, group.inputs[0], group.channels);
  if (stored == nullptr) return {};
  std::vector<float> gains = stored->to_vector<float>();
  for (float& gain : gains) gain = std::abs(gain);
  if (!std::ranges::all_of(gains, [](float gain) { return std::isfinite(gain); })) return {};
  const float typical_gain = median(gains);
  if (typical_gain == 0 || std::ranges::max(gains) < kLeastOutlier * typical_gain) return {};

  const std::vector<float> power = DenseWeights(graph, group).power();
  const float typical_power = median(power);
  std::vector<float> factors;
  for (size_t i = 0; i < gains.size(); ++i) {
    const float room = power[i] > 0 ? std::sqrt(typical_power / power[i]) : Range::kInfinity;
    factors.push_back(std::max(std::min(gains[i] / typical_gain, room), 1.0F));
  }
  return std::ranges::max(factors) < kLeastOutlier ? std::vector<float>{} : factors;
}

}  // namespace bitwright
