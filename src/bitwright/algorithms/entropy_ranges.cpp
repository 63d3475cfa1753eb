#include "bitwright/algorithms/entropy_ranges.h"

#include <mutex>

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/numerics/entropy.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/plan/assign.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

using Histograms = std::map<std::string, LinearHistogram>;

void count_samples(Histograms& histograms, const Graph& view, const Stats& stats, const Samples& samples,
                   const Workers& workers, Device device) {
  const SessionOptions options{
      .probes = computed_values(view, [&](const std::string& name) { return histograms.contains(name); }),
      .device = device};
  if (options.probes.empty()) return;
  const Session session(view, options);
  std::vector<float> first(options.probes.size());
  session.observe(samples.read(0), [&](const Probed& probed) {
    first[probed.index] = std::max(first[probed.index], extent_of(probed.values).range.magnitude());
  });
  std::vector<LinearHistogram*> by_probe;
  for (size_t i = 0; i < first.size(); ++i) {
    const std::string& name = view.values[options.probes[i]].name;
    by_probe.push_back(&histograms[name]);
    *by_probe.back() = LinearHistogram::spanning(first[i], stats.values.at(name).range.magnitude());
  }
  // Counts are whole numbers, so the order in which samples add theirs does not matter.
  std::vector<std::mutex> locks(by_probe.size());
  workers.for_each("counting", samples.count, [&](size_t index) {
    session.observe(samples.read(index), [&](const Probed& probed) {
      const std::scoped_lock lock(locks[probed.index]);
      by_probe[probed.index]->add(probed.values);
    });
  });
}

Range range_of(const LinearHistogram& histogram, Range whole, const Scheme& scheme) {
  // Finer grids than this have more levels than the histogram has bins, and gain nothing by clipping.
  constexpr int kMostBits = 8;
  if (histogram.counts.empty() || scheme.bits > kMostBits) return whole;
  const bool one_sided = whole.min >= 0 && !scheme.symmetric;
  const float threshold = entropy_threshold(histogram, (int64_t{one_sided ? 2 : 1} << scheme.bits) - 1);
  const Range kept{-threshold, threshold};
  return scheme.symmetric ? kept : kept.intersection(whole.hull({0, 0}));
}

}  // namespace

std::vector<Range> entropy_ranges(const Graph& graph, const Format& format, const Plan& plan, const Stats& stats,
                                  const Samples& samples, const Workers& workers, Device device) {
  Histograms histograms;
  for (const ValueId id : observed_values(graph, plan)) {
    const ValueStats& seen = stats.values.at(graph.values[id].name);
    if (!(seen.range.magnitude() > 0)) continue;
    LinearHistogram& own = histograms[graph.values[id].name];
    if (samples.count > 0) continue;
    own = LinearHistogram::spanning(0, seen.range.magnitude());
    own.add(seen.histogram, seen.count);
  }
  if (samples.count > 0) count_samples(histograms, format.to_onnx(graph), stats, samples, workers, device);

  std::vector<Range> ranges(plan.quantizers.size());
  workers.for_each("choosing ranges", ranges.size(), [&](size_t id) {
    for (const ValueId value : observed_values(graph, plan.quantizers[id])) {
      const std::string& name = graph.values[value].name;
      const Range whole = stats.values.at(name).range;
      const auto found = histograms.find(name);
      const Scheme& scheme = plan.quantizers[id].encoding.scheme;
      ranges[id] = ranges[id].hull(found != histograms.end() ? range_of(found->second, whole, scheme) : whole);
    }
  });
  return ranges;
}

}  // namespace bitwright
