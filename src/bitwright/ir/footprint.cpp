#include "bitwright/ir/footprint.h"

#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

int64_t bytes_of(const Value& value) {
  if (value.data || !value.shape || value.dtype == DType::Unknown) return 0;
  Shape sizes = sizes_of(*value.shape);
  std::ranges::replace(sizes, -1, 1);
  return static_cast<int64_t>(byte_count(value.dtype, sizes));
}

/// What a body holds at each node of the graph, as the change from the node before.
using Changes = std::map<NodeId, int64_t>;

int64_t peak_of(const Graph& graph, const std::vector<Changes>& changes, BodyId body) {
  int64_t held = 0;
  int64_t peak = 0;
  for (const auto& [id, change] : changes[body]) {
    held += change;
    peak = std::max(peak, held);
    if (id == kNone || id == graph.node_count() || graph.nodes[id].body != body) continue;
    for (const BodyId inner : graph.nodes[id].bodies()) peak = std::max(peak, held + peak_of(graph, changes, inner));
  }
  return peak;
}

}  // namespace

uint64_t peak_activation_bytes(const Graph& graph) {
  const Uses uses(graph);
  const NodeId end = graph.node_count();
  std::vector<Changes> changes(graph.bodies.size());
  for (NodeId id = 0; id < end; ++id) changes[graph.nodes[id].body][id] = 0;

  std::vector<bool> fed(graph.values.size());
  for (const Body& body : graph.bodies) {
    for (const ValueId id : body.inputs) fed[id] = true;
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const NodeId first = uses.producer(id);
    if (first == kNone && !uses.used(id)) continue;
    NodeId last = first;
    for (const Use& use : uses.readers(id)) last = std::max(last, use.node);
    const bool is_state = first == kNone && !fed[id];  // as an LSTM's, which lasts from run to run
    const Value& value = graph.values[id];
    changes[value.body][first] += bytes_of(value);
    changes[value.body][is_state || uses.returned(id) ? end : last + 1] -= bytes_of(value);
  }
  return peak_of(graph, changes, kMainBody);
}

}  // namespace bitwright
