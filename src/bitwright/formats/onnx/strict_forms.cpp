// What ONNX Runtime accepts in a float model, and refuses once constants are folded or the node reads codes.
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

/// The integer kernel has no such attribute.
void drop_idle_dilations(Node& pool) {
  const auto dilations = pool.get<Shape>("dilations");
  if (dilations == Shape(dilations.size(), 1)) pool.erase("dilations");
}

/// The kernel takes lists of one element, but shape inference does not, and folding shows it the ranks.
void squeeze_operands(Builder& builder, NodeId range) {
  Graph& graph = builder.graph();
  builder.enter(graph.nodes[range].body);
  for (size_t i = 0; i < graph.nodes[range].inputs.size(); ++i) {
    const ValueId list = graph.nodes[range].inputs[i];
    if (list == kNone || graph.values[list].rank() != 1) continue;
    const ValueId scalar = builder.add_like(list, "_scalar");
    graph.values[scalar].shape = Dims{};
    builder.add(Node{"Squeeze", {list}, {scalar}});
    graph.nodes[range].inputs[i] = scalar;
  }
}

}  // namespace

Graph in_strict_forms(Graph graph) {
  Builder builder(graph);
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    if (graph.nodes[id].is("AveragePool")) drop_idle_dilations(graph.nodes[id]);
    if (graph.nodes[id].is("Range")) squeeze_operands(builder, id);
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
