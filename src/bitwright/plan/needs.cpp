#include "bitwright/plan/needs.h"

#include "bitwright/base/text.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/channel_map.h"
#include "bitwright/plan/dense_groups.h"
#include "bitwright/plan/tails.h"

namespace bitwright {
namespace {

constexpr int64_t kWidestMoments = 16384;
constexpr int64_t kMomentBytes = int64_t{1} << 30;

/// Where each value's channels lie: as the layer next to it has them, or else as the input that it was computed from.
std::vector<std::optional<int>> channel_axes(const Graph& graph, const Format& format) {
  std::vector<std::optional<int>> axes(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    std::optional<int> axis;
    if (traits.window.channels > 0) axis = traits.window.channels_last ? -1 : 1;
    for (const int i : traits.all(node, Role::Data)) {
      std::optional<int>& input = axes[node.inputs[i]];
      if (!input) input = axis;
      if (!axis) axis = input;
    }
    for (const ValueId output : node.outputs) {
      if (output != kNone && traits.kind != OpKind::Recurrent) axes[output] = axis;
    }
  }
  for (const ValueId input : graph.main().inputs) axes[input].reset();
  return axes;
}

void add_extremes(Needs& needs, const Graph& graph, const Format& format, const std::vector<ValueId>& values) {
  if (values.empty()) return;
  const auto axes = channel_axes(graph, format);
  for (const ValueId id : values) needs[graph.values[id].name].channel_axis = axes[id];
  for (const ValueId id : shapes_wanted(graph, format)) needs[graph.values[id].name];
}

template <class Wanted>
Needs moments_of(const Graph& graph, const Format& format, Wanted wanted) {
  Needs needs;
  int64_t bytes = 0;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const Traits traits = format.traits(graph, node);
    if (traits.window.channels == 0 || traits.weight_order.empty() ||
        !wanted(Port::input(id, traits.find(Role::Weight))))
      continue;
    const Value& input = graph.values[node.inputs[traits.find(Role::Data)]];
    const int64_t width = traits.window.width();
    const int64_t size = traits.groups * width * (width + 1) / 2 * static_cast<int64_t>(sizeof(float));
    if (input.data || input.dtype != DType::Float32 || width > kWidestMoments || bytes + size > kMomentBytes) continue;
    if (needs[input.name].patches.emplace(patches_key(graph, node, traits), traits.window).second) bytes += size;
  }
  return needs;
}

}  // namespace

std::string patches_key(const Graph& graph, const Node& node, const Traits& traits) {
  const Window& w = traits.window;
  return fmt::format("{} {}/{} {}{}{}{} {:d}{:d}", graph.values[node.inputs[traits.find(Role::Data)]].name, w.channels,
                     w.groups, to_text(w.kernel), to_text(w.strides), to_text(w.dilations), to_text(w.pads),
                     w.same_padding, w.transposed);
}

Needs needs_of(const Graph& graph, const Format& format, const Plan& plan, Stages stages) {
  Needs needs = stages.refining ? moment_needs(graph, format, plan) : Needs{};
  std::vector<ValueId> values = observed_values(graph, plan);
  for (const ValueId id : values) needs[graph.values[id].name].histogram = stages.histograms;
  for (const ValueId id : joined_values(graph, format, plan)) needs[graph.values[id].name];
  std::vector<bool> is_smoothed(graph.values.size());
  for (const DenseGroup& group : stages.smoothing ? dense_groups(graph, format, plan) : std::vector<DenseGroup>{}) {
    for (const ValueId id : group.inputs) {
      needs[graph.values[id].name].columns = true;
      is_smoothed[id] = true;
    }
  }
  std::erase_if(values, [&](ValueId id) { return is_smoothed[id]; });
  if (stages.refining) add_extremes(needs, graph, format, values);
  return needs;
}

Needs all_needs(const Graph& graph, const Format& format, bool refining) {
  Needs needs = refining ? moments_of(graph, format, [](Port) { return true; }) : Needs{};
  std::vector<ValueId> values;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].dtype != DType::Float32 || graph.values[id].data) continue;
    needs[graph.values[id].name].histogram = true;
    values.push_back(id);
  }
  for (const Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    const ValueId input = traits.dense() ? node.inputs[traits.find(Role::Data)] : kNone;
    if (std::ranges::binary_search(values, input)) needs[graph.values[input].name].columns = true;
  }
  if (refining) add_extremes(needs, graph, format, values);
  return needs;
}

Needs moment_needs(const Graph& graph, const Format& format, const Plan& plan) {
  return moments_of(graph, format, [&](Port weight) {
    const QuantizerId id = plan.id_at(weight);
    return id != kNone && !std::holds_alternative<Pinned>(plan.quantizers[id].source);
  });
}

Needs unmet(Needs needs, const Stats& stats) {
  std::erase_if(needs, [&](const auto& entry) {
    const auto& [name, need] = entry;
    const auto found = stats.values.find(name);
    if (found == stats.values.end()) return false;
    const ValueStats& seen = found->second;
    return (!need.histogram || !seen.histogram.counts.empty() || !(seen.range.magnitude() > 0)) &&
           std::ranges::all_of(need.patches, [&](const auto& own) { return stats.patches.contains(own.first); });
  });
  return needs;
}

}  // namespace bitwright
