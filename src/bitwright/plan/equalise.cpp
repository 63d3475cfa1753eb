#include "bitwright/plan/equalise.h"

#include "bitwright/ir/uses.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/given_ranges.h"
#include "bitwright/plan/shared_matrices.h"

namespace bitwright {
namespace {

constexpr float kSmallestFactor = 1.0F / 64;

/// What a channel gains, the weights that read it lose, as they shrink on their grid. So it goes only most of the way,
/// and a short way where weights have few bits and are most of the error.
float strength_of(const Plan& plan) {
  const auto coarse = [](const Quantizer& quantizer) { return quantizer.encoding.scheme.bits < 7; };
  return std::ranges::any_of(plan.quantizers, coarse) ? 0.2F : 0.85F;
}

std::optional<std::vector<int32_t>> groups_of(const ChannelMap& map, ValueId value, const ValueStats& seen) {
  if (seen.extremes.tails.empty() || value >= std::ssize(map.labels) || !map.labels[value]) return std::nullopt;
  return map.along(value, seen.channel_axis, static_cast<int64_t>(seen.extremes.channels()));
}

bool has_limit(Range clamp) {
  return (std::isfinite(clamp.min) && clamp.min != 0) || (std::isfinite(clamp.max) && clamp.max != 0);
}

/// Float layers stay as the user knows them, and so does a clamp that no quantizer saturates for. Copies of a matrix
/// stay equal.
std::vector<bool> fixed_nodes(const Graph& graph, const Format& format, const Plan& plan) {
  const std::vector<ValueId> observed = observed_values(graph, plan);
  std::vector<bool> fixed(graph.nodes.size());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Traits traits = format.traits(graph, graph.nodes[id]);
    if (traits.kind == OpKind::Layer) fixed[id] = !plan.decisions[id].quantized();
    if (has_limit(traits.clamp) && !std::ranges::binary_search(observed, graph.nodes[id].outputs.at(0)))
      fixed[id] = true;
  }
  for (const auto& set : shared_matrices(graph, format, plan)) {
    for (const MatrixUse& use : set) fixed[use.node] = true;
  }
  return fixed;
}

/// How far unseen samples may take each channel past its extreme. A channel that was seldom active may go much further.
std::vector<float> headroom(std::span<const Tail> tails) {
  double squares = 0;
  double active = 0;
  for (const Tail& tail : tails) {
    squares += static_cast<double>(tail.peaks[0]) * tail.peaks[0];
    active += tail.peaks[0] > 0 ? 1 : 0;
  }
  const auto typical = static_cast<float>(std::sqrt(squares / std::max(active, 1.0)));
  std::vector<float> room;
  for (const Tail& tail : tails) room.push_back(10 * typical / std::pow(tail.count + 1, 0.45F));
  return room;
}

/// Raises the factors of groups to what each quantized tensor needs.
class Floors {
 public:
  Floors(const Graph& graph, const ChannelMap& map) : graph_(graph), map_(map), factors_(map.groups) {}

  void hold_activation(ValueId value, const ValueStats& seen, Range room) {
    const auto groups = groups_of(map_, value, seen);
    if (!groups) return hold_still(value);
    for (const bool positive : {false, true}) {
      const float limit = positive ? room.max : -room.min;
      if (!(limit > 0)) continue;
      const std::span<const Tail> tails = seen.extremes.side(positive);
      const std::vector<float> more = headroom(tails);
      for (size_t c = 0; c < tails.size(); ++c) raise((*groups)[c], (tails[c].peaks[0] + more[c]) / limit);
    }
  }

  /// A layer whose weights share one scale can let its small rows grow, but not its range.
  void hold_weights(const Node& node, const Traits& traits) {
    const ValueId output = node.outputs.at(0);
    if (!map_.labels[output]) return;
    const Tensor& weight = graph_.values[node.inputs[traits.find(Role::Weight)]].data;
    const auto groups =
        map_.along(output, traits.window.channel_axis(map_.labels[output].rank()), traits.output_channels);
    if (!groups || traits.weight_axis < 0) return hold_still(output);
    const std::vector<Range> rows = block_ranges(weight, Granularity::per_channel(traits.weight_axis));
    const float largest = block_ranges(weight, {}).at(0).magnitude();
    for (size_t c = 0; c < rows.size(); ++c) raise((*groups)[c], largest > 0 ? rows[c].magnitude() / largest : 1);
  }

  void hold_still(ValueId value) {
    if (!map_.labels[value]) return;
    for (const int32_t group : map_.labels[value].values<int32_t>()) raise(group, 1);
  }

  /// A group that no tensor spoke for stays as it is.
  std::vector<float> take(float strength) {
    std::ranges::replace(factors_, 0.0F, 1.0F);
    for (float& factor : factors_) factor = std::pow(factor, strength);
    return std::move(factors_);
  }

 private:
  void raise(int32_t group, float factor) {
    if (group != kNone) factors_[group] = std::max(factors_[group], std::clamp(factor, kSmallestFactor, 1.0F));
  }

  const Graph& graph_;
  const ChannelMap& map_;
  std::vector<float> factors_;
};

}  // namespace

std::vector<float> Equalisation::of_value(ValueId value, const ValueStats& seen) const {
  return factors_of(groups_of(map, value, seen).value_or(std::vector<int32_t>(seen.extremes.channels(), kNone)),
                    factors);
}

std::vector<float> Equalisation::of_inputs(const Node& node, const Traits& traits) const {
  if (map.groups == 0) return factors_of(std::vector<int32_t>(traits.window.channels, kNone), factors);
  return factors_of(map.of_inputs(node, traits), factors);
}

Equalisation equalise(const Graph& graph, const Format& format, const Plan& plan, const Stats& stats) {
  const ShapeOf shape_of = [&](ValueId id) -> std::optional<Shape> {
    const auto seen = stats.values.find(graph.values[id].name);
    if (seen != stats.values.end() && seen->second.count > 0) return seen->second.shape;
    return graph.values[id].static_shape();
  };
  Equalisation result{map_channels(graph, format, shape_of, fixed_nodes(graph, format, plan))};
  const Uses uses(graph);
  Floors floors(graph, result.map);
  for (const ValueId id : pinned_values(graph, plan)) floors.hold_still(id);
  for (const Quantizer& quantizer : plan.quantizers) {
    const std::vector<ValueId> values = observed_values(graph, quantizer);
    Range room;
    for (const ValueId id : values) room = room.hull(stats.values.at(graph.values[id].name).range);
    if (quantizer.encoding.scheme.symmetric) room = {-room.magnitude(), room.magnitude()};
    for (const ValueId id : values) {
      const NodeId producer = uses.producer(id);
      const Range clamp = producer == kNone ? Range::unbounded() : format.traits(graph, graph.nodes[producer]).clamp;
      floors.hold_activation(id, stats.values.at(graph.values[id].name), room.intersection(clamp));
    }
  }
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Traits traits = format.traits(graph, graph.nodes[id]);
    const Encoding* weight = plan.encoding_at(Port::input(id, traits.find(Role::Weight)));
    if (traits.kind == OpKind::Layer && weight != nullptr && weight->scheme.granularity.per_tensor()) {
      floors.hold_weights(graph.nodes[id], traits);
    }
  }
  result.factors = floors.take(strength_of(plan));
  return result;
}

}  // namespace bitwright
