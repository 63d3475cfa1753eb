#include "bitwright/plan/clip.h"

#include <array>
#include <numeric>

#include "bitwright/ir/uses.h"
#include "bitwright/numerics/quantile.h"
#include "bitwright/plan/assign.h"

namespace bitwright {
namespace {

/// The squared error of the values that share a quantizer, in the units that they had before equalising.
class ClipCosts {
 public:
  void add(const ValueStats& seen, std::span<const float> factors) {
    const Extremes& extremes = seen.extremes;
    // A sample's peak stands for the few positions around it too.
    const auto positions = static_cast<float>(seen.count) / static_cast<float>(extremes.samples * extremes.channels());
    const float spread = std::min(16.0F, positions);
    for (const bool positive : {false, true}) {
      const std::span<const Tail> tails = extremes.side(positive);
      Side& side = sides_.at(positive ? 1 : 0);
      for (size_t c = 0; c < tails.size(); ++c) {
        const float weight = factors[c] * factors[c];
        const auto& peaks = tails[c].peaks;
        rounded_ += static_cast<double>(tails[c].count) * weight;
        side.extreme = std::max(side.extreme, peaks[0] / factors[c]);
        for (const float peak : peaks) {
          if (peak > 0) side.peaks.push_back({peak / factors[c], spread * weight});
        }
        add_lower_peaks(side, tails[c], extremes.samples, 1 / factors[c], spread * weight);
      }
    }
  }

  Range whole() const { return {-sides_[0].extreme, sides_[1].extreme}; }

  /// The best end on one side, given the other's.
  float best_end(bool positive, float other, float bound, const Scheme& scheme) const {
    const Side& side = sides_.at(positive ? 1 : 0);
    const auto steps = static_cast<double>(scheme.highest() - scheme.lowest());
    float best = std::min(side.extreme, bound);
    double least = INFINITY;
    for (int j = -2; j <= 24; ++j) {
      const float end = std::min(side.extreme * std::exp2(static_cast<float>(-j) / 16), bound);
      const double step = (scheme.symmetric ? 2 * std::max(end, other) : end + other) / steps;
      double error = rounded_ * step * step / 12;
      for (const auto& [peak, weight] : side.peaks) {
        const double excess = std::min(peak, bound) - end;
        if (excess > 0) error += weight * excess * excess;
      }
      if (error < least) {
        least = error;
        best = end;
      }
    }
    return best;
  }

 private:
  struct Side {
    float extreme = 0;
    std::vector<std::pair<float, float>> peaks;  ///< Each with the weight of its error.
  };

  /// The samples whose peaks were not kept, as an exponential tail that falls off as the kept ones do. That matters
  /// most where a clamp gives every sample the same peak.
  static void add_lower_peaks(Side& side, const Tail& tail, uint64_t samples, float gain, float weight) {
    const float last = tail.peaks.back();
    const float decay = std::accumulate(tail.peaks.begin(), tail.peaks.end(), 0.0F) / Tail::kKept - last;
    for (uint64_t rank = Tail::kKept; rank < samples; rank *= 2) {
      const auto count = static_cast<float>(std::min(rank, samples - rank));
      const float peak = last - decay * std::log((static_cast<float>(rank) + count / 2) / Tail::kKept);
      if (peak > 0) side.peaks.emplace_back(peak * gain, weight * count);
    }
  }

  std::array<Side, 2> sides_;
  double rounded_ = 0;
};

Range least_cost(const ClipCosts& costs, Range bounds, const Scheme& scheme) {
  Range range = costs.whole().intersection(bounds);
  for (int round = 0; round < 2; ++round) {
    range.max = costs.best_end(true, -range.min, bounds.max, scheme);
    range.min = -costs.best_end(false, range.max, -bounds.min, scheme);
  }
  return range;
}

/// A value that is only added to another and then clamped at zero needs nothing below minus that other's maximum.
void drop_what_a_relu_hides(const Graph& graph, const Format& format, const Plan& plan,
                            const std::vector<ClipCosts>& costs, std::vector<Range>& ranges) {
  const Uses uses(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const Traits traits = format.traits(graph, node);
    if (!traits.adds || node.inputs.size() != 2) continue;
    const NodeId next = uses.only_reader(node.outputs.at(0));
    const Traits after = next == kNone ? Traits{} : format.traits(graph, graph.nodes[next]);
    if (traits.clamp.min != 0 && (after.kind != OpKind::Clamp || after.clamp.min != 0)) continue;
    for (const int i : {0, 1}) {
      const QuantizerId own = plan.id_at(Port::input(id, i));
      const QuantizerId other = plan.id_at(Port::input(id, 1 - i));
      if (own == kNone || other == kNone || ranges[own].empty() || ranges[other].empty()) continue;
      const Quantizer& quantizer = plan.quantizers[own];
      if (uses.only_reader(node.inputs[i]) != id || observed_values(graph, quantizer) != std::vector{node.inputs[i]})
        continue;
      const Range needed{-ranges[other].max, Range::kInfinity};
      ranges[own] = least_cost(costs[own], quantizer.bounds.intersection(needed), quantizer.encoding.scheme);
    }
  }
}

Flow flow_of(const Graph& graph, const Format& format, NodeId id) {
  return format.flow(graph, graph.nodes[id], [&](ValueId value) { return graph.values[value].static_shape(); });
}

/// A logit far below the winner counts for nothing, however far that is. The floor lies where all rivals together
/// would take 0.5% from a winner that is only about the fifth best of a typical row.
Range what_a_softmax_sees(const Graph& graph, const Format& format, const Uses& uses, ValueId value,
                          const ValueStats& seen) {
  NodeId id = uses.only_reader(value);
  while (id != kNone && graph.nodes[id].outputs.size() == 1 &&
         format.traits(graph, graph.nodes[id]).kind == OpKind::Move) {
    const Node& node = graph.nodes[id];
    if (format.traits(graph, node).all(node, Role::Data).size() != 1) break;
    id = uses.only_reader(node.outputs[0]);
  }
  const auto rivals = static_cast<double>(id == kNone ? 0 : flow_of(graph, format, id).rivals);
  if (rivals < 2 || seen.histogram.counts.empty()) return Range::unbounded();
  const float winner = quantile(seen.histogram, seen.count, std::max(1 - 5 / rivals, 0.1));
  return {std::min(winner - static_cast<float>(std::log(200 * rivals)), 0.0F), Range::kInfinity};
}

/// Far enough below zero, SiLU and hard swish give zero, however far that is.
Range what_a_swish_sees(const Graph& graph, const Format& format, const Uses& uses, ValueId value,
                        const Scheme& scheme) {
  if (uses.returned(value)) return Range::unbounded();
  const auto flow = [&](NodeId id) { return flow_of(graph, format, id); };
  if (const NodeId only = uses.only_reader(value); only != kNone) {
    const bool hard = flow(only).curve == Flow::Curve::HardSwish;
    return hard ? Range{-3, Range::kInfinity} : Range::unbounded();
  }
  const auto& readers = uses.readers(value);
  if (readers.size() != 2) return Range::unbounded();
  const auto [first, second] = std::minmax(readers[0].node, readers[1].node);
  // Of the ops that take the value itself and its sigmoid, only a product passes a scale through either.
  const Flow product = flow(second);
  const bool silu = flow(first).curve == Flow::Curve::Logistic && product.kind == Flow::Kind::Product &&
                    product.inputs.size() == 2 && uses.only_reader(graph.nodes[first].outputs.at(0)) == second;
  // At -8 SiLU is within 0.003 of zero, and at -16 within 0.000002.
  return silu ? Range{-static_cast<float>(scheme.bits), Range::kInfinity} : Range::unbounded();
}

}  // namespace

std::vector<Range> clipped_ranges(const Graph& graph, const Format& format, const Plan& plan, const Stats& stats,
                                  const Equalisation& equalisation) {
  std::vector<Range> ranges(plan.quantizers.size());
  std::vector<ClipCosts> costs(ranges.size());
  const Uses uses(graph);
  for (size_t id = 0; id < ranges.size(); ++id) {
    const Quantizer& quantizer = plan.quantizers[id];
    const std::vector<ValueId> values = observed_values(graph, quantizer);
    Range bounds = quantizer.bounds;
    Range unscaled;
    bool any = false;
    for (const ValueId value : values) {
      const ValueStats& seen = stats.values.at(graph.values[value].name);
      if (values.size() == 1) {
        bounds = bounds.intersection(what_a_softmax_sees(graph, format, uses, value, seen))
                     .intersection(what_a_swish_sees(graph, format, uses, value, quantizer.encoding.scheme));
      }
      if (seen.extremes.tails.empty()) {
        unscaled = unscaled.hull(seen.range);
      } else {
        costs[id].add(seen, equalisation.of_value(value, seen));
        any = true;
      }
    }
    if (any) ranges[id] = least_cost(costs[id], bounds, quantizer.encoding.scheme).hull(unscaled);
  }
  drop_what_a_relu_hides(graph, format, plan, costs, ranges);
  return ranges;
}

}  // namespace bitwright
