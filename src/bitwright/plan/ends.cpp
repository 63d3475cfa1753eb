#include "bitwright/plan/ends.h"

namespace bitwright {

std::vector<bool> beyond(const Graph& graph, const std::vector<bool>& layers, bool forward) {
  std::vector<bool> reached(graph.values.size());
  std::vector<bool> found(graph.nodes.size());
  for (NodeId step = 0; step < graph.node_count(); ++step) {
    const NodeId id = forward ? step : graph.node_count() - 1 - step;
    const Node& node = graph.nodes[id];
    found[id] = std::ranges::any_of(forward ? node.inputs : node.outputs,
                                    [&](ValueId value) { return value != kNone && reached[value]; });
    if (!found[id] && !layers[id]) continue;
    for (const ValueId value : forward ? node.outputs : node.inputs) {
      if (value != kNone) reached[value] = true;
    }
  }
  return found;
}

bool is_large_layer(const Graph& graph, const Node& node, const Traits& traits) {
  constexpr int64_t kMostTinyWeights = 48;
  if (traits.kind != OpKind::Layer) return traits.weighted();
  return graph.constant(node.inputs[traits.find(Role::Weight)])->size() > kMostTinyWeights;
}

std::vector<Decision> default_decisions(const Graph& graph, const Format& format, const Precision& precision) {
  std::vector<Decision> decisions(graph.nodes.size(), {precision.name});
  if (precision.ends.empty() && precision.head.empty()) return decisions;
  std::vector<bool> layers;
  std::vector<bool> depthwise;
  std::vector<bool> matrices;
  for (const Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    layers.push_back(is_large_layer(graph, node, traits));
    matrices.push_back(layers.back() || traits.table_slot >= 0);
    // Also with a channel multiplier, each filter reads one channel.
    depthwise.push_back(traits.groups > 1 && traits.groups == traits.input_channels);
  }
  const std::vector<bool> after_layer = beyond(graph, layers, true);
  const std::vector<bool> after_matrix = beyond(graph, matrices, true);
  const std::vector<bool> before_layer = beyond(graph, layers, false);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const bool inner = layers[id] && !depthwise[id] && after_layer[id] && before_layer[id];
    if (!inner && !precision.ends.empty()) decisions[id] = {precision.ends};
    if (layers[id] && after_matrix[id] && !before_layer[id] && !precision.head.empty())
      decisions[id] = {precision.head};
  }
  return decisions;
}

}  // namespace bitwright
