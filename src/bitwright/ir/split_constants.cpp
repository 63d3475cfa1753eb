#include "bitwright/ir/split_constants.h"

#include "bitwright/ir/builder.h"

namespace bitwright {

Graph split_shared_constants(Graph graph) {
  std::vector<bool> taken(graph.values.size());
  for (const Body& body : graph.bodies) {
    for (const ValueId output : body.outputs) taken[output] = true;
  }
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) {
      if (graph.constant(input) == nullptr || !is_float(graph.values[input].dtype)) continue;
      if (!taken[input]) {
        taken[input] = true;
        continue;
      }
      Value copy = graph.values[input];
      copy.stored_name.reset();
      builder.enter(copy.body);
      input = builder.add(std::move(copy));
    }
  }
  return graph;
}

}  // namespace bitwright
