#include "bitwright/plan/needs.h"

#include "bitwright/base/text.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/channel_map.h"
#include "bitwright/plan/tails.h"

namespace bitwright {
namespace {

constexpr int64_t kWidestMoments = 8192;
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

template <class Wanted>
Needs collect(const Graph& graph, const Format& format, const std::vector<ValueId>& values, bool histograms,
              bool refining, Wanted is_quantized) {
  Needs needs;
  for (const ValueId id : values) needs[graph.values[id].name].histogram = histograms;
  if (!refining) return needs;

  const auto axes = channel_axes(graph, format);
  for (const ValueId id : values) needs[graph.values[id].name].channel_axis = axes[id];
  if (!values.empty()) {
    for (const ValueId id : shapes_wanted(graph, format)) needs[graph.values[id].name];
  }
  int64_t bytes = 0;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const Traits traits = format.traits(graph, node);
    if (traits.window.channels == 0 || traits.weight_order.empty() || !is_quantized(id, traits)) continue;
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

Needs needs_of(const Graph& graph, const Format& format, const Plan& plan, bool histograms, bool refining) {
  Needs needs = collect(
      graph, format, observed_values(graph, plan), histograms, refining,
      [&](NodeId id, const Traits& traits) { return plan.id_at(Port::input(id, traits.find(Role::Weight))) != kNone; });
  for (const ValueId id : joined_values(graph, format, plan)) needs[graph.values[id].name];
  return needs;
}

Needs all_needs(const Graph& graph, const Format& format, bool refining) {
  std::vector<ValueId> values;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].dtype == DType::Float32 && !graph.values[id].data) values.push_back(id);
  }
  return collect(graph, format, values, true, refining, [](NodeId, const Traits&) { return true; });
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
