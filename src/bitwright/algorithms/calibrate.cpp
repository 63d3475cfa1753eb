#include "bitwright/algorithms/calibrate.h"

#include <set>

#include "bitwright/base/text.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// The needed values that the graph computes or is fed.
std::vector<ValueId> probes_for(const Graph& view, const Needs& needs) {
  const std::set<std::string_view> wanted(needs.values.begin(), needs.values.end());
  std::vector<ValueId> probes;
  const auto consider = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNone && wanted.contains(view.values[id].name)) probes.push_back(id);
    }
  };
  for (BodyId body = 0; body < std::ssize(view.bodies); ++body) consider(view.feeds(body));
  for (const Node& node : view.nodes) consider(node.outputs);
  return probes;
}

/// The statistics of one sample, by probe.
std::vector<ValueStats> observe(const Session& session, const std::vector<std::string>& names, const Samples& samples,
                                size_t index, bool histograms) {
  std::vector<ValueStats> seen(names.size());
  size_t first_nan = names.size();
  const Sample sample = samples.read(index);
  try {
    session.observe(sample, [&](const Probed& probed) {
      const Extent extent = extent_of(probed.values);
      if (extent.has_nan) first_nan = std::min(first_nan, probed.index);
      ValueStats now{.count = probed.values.size(), .range = extent.range};
      if (histograms) now.histogram = histogram_of(probed.values, extent.range);
      if (extent.has_infinity) now.infinite_in = samples.name(index);
      seen[probed.index].merge(now);
    });
  } catch (const Error& failure) {
    throw error("{}: {}", samples.name(index), failure.what());
  }
  if (first_nan < names.size()) {
    const auto infinite = std::ranges::find_if(seen, [](const ValueStats& own) { return !own.infinite_in.empty(); });
    const size_t first_bad = std::min<size_t>(first_nan, infinite - seen.begin());
    throw error(
        "{}: the float model turns it into NaN, and '{}' is the first observed tensor that is not finite; "
        "check the preprocessing, or leave the sample out",
        samples.name(index), names[first_bad]);
  }
  for (ValueStats& own : seen) own.moving = MovingRange::of(own.range);
  return seen;
}

}  // namespace

Stats calibrate(const Graph& view, const Samples& samples, const Needs& needs, const Workers& workers) {
  Stats stats{.samples = samples.count};
  for (const std::string& name : needs.values) stats.values[name];
  const std::vector<ValueId> probes = probes_for(view, needs);
  if (probes.empty()) return stats;
  std::vector<std::string> names;
  for (const ValueId id : probes) names.push_back(view.values[id].name);

  workers.poll();
  const Session session(view, {.probes = probes});
  workers.for_each_then("calibrating", samples.count, [&](size_t index) {
    return [&, seen = observe(session, names, samples, index, needs.histograms)] {
      for (size_t i = 0; i < seen.size(); ++i) stats.values[names[i]].merge(seen[i]);
    };
  });
  return stats;
}

}  // namespace bitwright
