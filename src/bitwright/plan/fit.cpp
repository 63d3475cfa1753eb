#include "bitwright/plan/fit.h"

#include "bitwright/base/text.h"
#include "bitwright/plan/assign.h"

namespace bitwright {
namespace {

Range estimate(const ValueStats& seen, const Scheme& scheme, const RangeMethod& method) {
  switch (method.kind) {
    case RangeMethod::Kind::MinMax:
      return seen.range;
    case RangeMethod::Kind::MovingAverage:
      return seen.moving.range();
    case RangeMethod::Kind::Percentile:
      return percentile_range(seen.histogram, seen.count, seen.range, method.percentile);
    default:
      return least_error_range(seen.histogram, seen.range, scheme);
  }
}

Range observed_range(const Quantizer& quantizer, const Graph& graph, const Stats& stats, const RangeMethod& method) {
  Range range;
  for (const ValueId id : observed_values(graph, quantizer)) {
    const ValueStats& seen = stats.values.at(graph.values[id].name);
    const bool whole = method.kind == RangeMethod::Kind::Auto && std::ranges::count(graph.main().inputs, id) > 0;
    const Range own = whole ? seen.range : estimate(seen, quantizer.encoding.scheme, method);
    // A percentile of a sparse tensor can be nothing but zeros.
    range = range.hull(own.magnitude() > 0 ? own : seen.range);
  }
  return range;
}

Encoding fit_observed(const Quantizer& quantizer, const Graph& graph, const Stats& stats, const RangeMethod& method,
                      Range given) {
  const Scheme& scheme = quantizer.encoding.scheme;
  const std::vector<ValueId>& values = std::get<Observed>(quantizer.source).values;
  if (!scheme.granularity.per_tensor()) {
    return encode(scheme, block_ranges(graph.values[values.at(0)].data, scheme.granularity));
  }
  return encoding_for(quantizer, graph, given.empty() ? observed_range(quantizer, graph, stats, method) : given);
}

Encoding fit_same(const Scheme& scheme, const Encoding& other) {
  if (scheme.symmetric && !other.scheme.symmetric) return encode(scheme, {other.range()});
  return {scheme, other.scale, {other.zero_point.at(0) - other.scheme.highest() + scheme.highest()}};
}

void fit_bias(Encoding& bias, const Tensor& data, float input_scale, Encoding& weight) {
  // The bias takes at most a quarter of a 32-bit accumulator, which leaves room for 49,000 products at their largest.
  // Kernels with a 64-bit bias multiply it by 16 more bits.
  const double limit = bias.scheme.bits > 32 ? 0x1p44 : 0x1p29;
  const std::vector<Range> ranges = block_ranges(data, bias.scheme.granularity);
  bias.scale.clear();
  for (size_t i = 0; i < ranges.size(); ++i) {
    float& scale = weight.scale.at(i);
    scale = std::max(scale, static_cast<float>(ranges[i].magnitude() / limit / input_scale));
    bias.scale.push_back(input_scale * scale);
  }
  bias.zero_point.assign(ranges.size(), 0);
}

}  // namespace

Encoding encoding_for(const Quantizer& quantizer, const Graph& graph, Range range) {
  for (const ValueId id : std::get<Observed>(quantizer.source).values) {
    if (const Tensor* data = graph.constant(id)) range = range.hull(block_ranges(*data, {}).at(0));
  }
  return confined(encode(quantizer.encoding.scheme, {range.intersection(quantizer.bounds)}), quantizer.bounds);
}

Plan fit(Plan plan, const Graph& graph, const Stats& stats, const RangeMethod& method) {
  auto& all = plan.quantizers;
  for (size_t id = 0; id < all.size(); ++id) {
    if (!std::holds_alternative<Observed>(all[id].source)) continue;
    all[id].encoding =
        fit_observed(all[id], graph, stats, method, id < method.given.size() ? method.given[id] : Range{});
  }
  for (Quantizer& own : all) {
    if (const auto* same = std::get_if<SameAs>(&own.source)) {
      own.encoding = fit_same(own.encoding.scheme, all[same->other].encoding);
    }
  }
  fit_biases(plan, graph);
  return plan;
}

std::vector<Range> observed_ranges(const Plan& plan, const Graph& graph, const Stats& stats,
                                   const RangeMethod& method) {
  std::vector<Range> ranges;
  for (const Quantizer& quantizer : plan.quantizers) ranges.push_back(observed_range(quantizer, graph, stats, method));
  return ranges;
}

void fit_biases(Plan& plan, const Graph& graph) {
  auto& all = plan.quantizers;
  for (Quantizer& own : all) {
    if (const auto* product = std::get_if<ProductOf>(&own.source)) {
      fit_bias(own.encoding, graph.values[product->bias].data, all[product->input].encoding.scale.at(0),
               all[product->weight].encoding);
    }
  }
}

std::vector<std::string> dead_values(const Graph& graph, const Plan& plan, const Stats& stats) {
  std::vector<std::string> warnings;
  for (const ValueId id : observed_values(graph, plan)) {
    const std::string& name = graph.values[id].name;
    if (stats.values.at(name).range == Range{0, 0}) {
      warnings.push_back(fmt::format("'{}' was zero for every sample, so its range is a guess", name));
    }
  }
  return warnings;
}

}  // namespace bitwright
