#include "bitwright/algorithms/fastest_mix.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

namespace bitwright {
namespace {

constexpr size_t kMostStretches = 8;
constexpr size_t kMostKinds = 4;
constexpr double kLeastGain = 1.02;
constexpr double kCloseCall = 1.1;
constexpr double kHopeless = 1.3;  // More of the same in float will not make up for this.

/// For each node, how many values were computed before it and are read by it or later.
std::vector<int> alive_before(const Graph& graph) {
  std::vector<NodeId> last_reader(graph.values.size(), kNone);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (const ValueId value : graph.nodes[id].inputs) {
      if (value != kNone) last_reader[value] = id;
    }
  }
  std::vector<int> alive(graph.nodes.size() + 1);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (const ValueId value : graph.nodes[id].outputs) {
      if (value == kNone || last_reader[value] <= id) continue;
      ++alive[id + 1];
      --alive[last_reader[value] + 1];
    }
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  return alive;
}

/// The layers before which a stretch ends.
NodeSet cuts_among(const Graph& graph, const std::vector<NodeId>& layers) {
  if (layers.empty()) return {};
  if (layers.size() <= kMostStretches) return {layers.begin() + 1, layers.end()};
  const std::vector<int> alive = alive_before(graph);
  const size_t reach = (layers.size() - 1) / (kMostStretches - 1) / 2;
  NodeSet cuts{layers[1]};
  for (size_t part = 1; part + 1 < kMostStretches; ++part) {
    const size_t even = 1 + part * (layers.size() - 1) / (kMostStretches - 1);
    const auto badness = [&](size_t i) { return std::pair(alive[layers[i]], std::max(i, even) - std::min(i, even)); };
    cuts.insert(layers[std::ranges::min(std::views::iota(even - reach, even + reach + 1), {}, badness)]);
  }
  return cuts;
}

class Tuner {
 public:
  explicit Tuner(const Race& race) : race_(race) {}

  /// Returns false if that is much slower.
  bool try_in_float(const NodeSet& nodes) {
    NodeSet floats = chosen_;
    floats.insert(nodes.begin(), nodes.end());
    if (!tried_.insert(floats).second) return true;
    double least = kHopeless;
    double most = 0;
    const auto ratio = [&] {
      const double own = race_(floats, fastest_);
      least = std::min(least, own);
      most = std::max(most, own);
      return own;
    };
    if (is_under(kLeastGain, ratio)) chosen_ = floats;
    if (most < 1) fastest_ = floats;
    return least < kHopeless;
  }

  void try_quantized(const NodeSet& nodes) {
    NodeSet floats = chosen_;
    for (const NodeId id : nodes) floats.erase(id);
    if (!tried_.insert(floats).second) return;
    if (is_under(1 / kLeastGain, [&] { return race_(floats, fastest_); })) chosen_ = fastest_ = floats;
  }

  /// The first stretch, the first two, and so on. Such a run has conversions at one end only.
  void try_runs(const std::vector<NodeSet>& stretches) {
    NodeSet run;
    for (const NodeSet& stretch : stretches) {
      run.insert(stretch.begin(), stretch.end());
      if (!try_in_float(run)) return;
    }
  }

  const NodeSet& chosen() const { return chosen_; }

 private:
  const Race& race_;
  NodeSet chosen_;
  NodeSet fastest_;  ///< Every trial races this one, so that small losses do not add up.
  std::set<NodeSet> tried_{NodeSet{}};
};

}  // namespace

Regions regions_of(const Graph& graph, const Format& format, const std::vector<Decision>& decisions) {
  std::vector<NodeId> nodes;
  std::vector<NodeId> layers;
  std::map<std::tuple<std::string, std::string, bool>, NodeSet> kinds;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Traits traits = format.traits(graph, graph.nodes[id]);
    if (!decisions[id].quantized() || traits.table_slot >= 0) continue;
    nodes.push_back(id);
    if (!traits.weighted()) continue;
    layers.push_back(id);
    kinds[{graph.nodes[id].op, decisions[id].precision, traits.depthwise()}].insert(id);
  }

  Regions regions;
  const NodeSet cuts = cuts_among(graph, layers);
  for (const NodeId id : nodes) {
    if (regions.stretches.empty() || cuts.contains(id)) regions.stretches.emplace_back();
    regions.stretches.back().insert(id);
  }
  if (kinds.size() < 2) return regions;
  for (const auto& [kind, members] : kinds) regions.kinds.push_back(members);
  std::ranges::stable_sort(regions.kinds, std::greater{}, &NodeSet::size);
  regions.kinds.resize(std::min(kMostKinds, kinds.size()));
  return regions;
}

bool is_under(double limit, const std::function<double()>& ratio) {
  const double first = ratio();
  if (first > limit * kCloseCall || first < limit / kCloseCall) return first < limit;
  if ((ratio() < limit) == (first < limit)) return first < limit;
  return ratio() < limit;
}

NodeSet fastest_mix(const Regions& regions, const Race& race) {
  Tuner tuner(race);
  tuner.try_runs(regions.stretches);
  tuner.try_runs({regions.stretches.rbegin(), regions.stretches.rend()});
  for (const NodeSet& stretch : regions.stretches) tuner.try_in_float(stretch);
  for (const NodeSet& kind : regions.kinds) tuner.try_in_float(kind);
  for (const NodeSet& stretch : regions.stretches) tuner.try_quantized(stretch);
  return tuner.chosen();
}

}  // namespace bitwright
