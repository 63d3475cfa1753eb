#include "bitwright/ir/uses.h"

namespace bitwright {

Uses::Uses(const Graph& graph) : entries_(graph.values.size()) {
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNone) entries_[node.inputs[i]].readers.push_back({id, static_cast<int>(i)});
    }
    for (const ValueId output : node.outputs) {
      if (output != kNone) entries_[output].producer = id;
    }
  }
  for (const Body& body : graph.bodies) {
    for (const ValueId output : body.outputs) entries_[output].returned = true;
  }
  for (size_t id = 0; id < entries_.size(); ++id) {
    Entry& entry = entries_[id];
    if (entry.returned || entry.readers.size() != 1) continue;
    if (graph.nodes[entry.readers[0].node].body == graph.values[id].body) entry.only_reader = entry.readers[0].node;
  }
}

}  // namespace bitwright
