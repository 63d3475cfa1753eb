#include "bitwright/formats/onnx/rewrites.h"

#include <algorithm>

#include "bitwright/formats/onnx/rewrite_steps.h"

namespace bitwright::onnx_format {

Graph normalise(Graph graph) {
  graph = lift_constants(std::move(graph));
  graph = widen_halves(std::move(graph));
  return drop_identities(std::move(graph));
}

Graph fold_into_layers(Graph graph) {
  graph = drop_identities(std::move(graph));  // Inferred types show which Casts do nothing.
  graph = in_strict_forms(std::move(graph));
  graph = fold_pads(std::move(graph));
  graph = simplify_gemms(std::move(graph));
  graph = fold_affine(std::move(graph));
  return relu_before_pool(std::move(graph));
}

const Node* producer_if(const Graph& graph, const Uses& uses, ValueId id, std::string_view op) {
  const NodeId producer = id == kNone ? kNone : uses.producer(id);
  return producer != kNone && graph.nodes[producer].is(op) ? &graph.nodes[producer] : nullptr;
}

void inline_constants(Graph& graph) {
  for (Node& node : graph.nodes) {
    const auto* data = node.is("Constant") ? node.find<Tensor>("value") : nullptr;
    if (data == nullptr || node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
    graph.values[node.outputs[0]].set_data(*data);
    node.remove();
  }
}

void set_constant_input(Builder& builder, const Uses& uses, Use input, Tensor data) {
  Graph& graph = builder.graph();
  Node& node = graph.nodes[input.node];
  const ValueId old = node.input(input.index);
  if (graph.constant(old) != nullptr && uses.readers(old).size() == 1 && !uses.returned(old)) {
    graph.values[old].set_data(std::move(data));
    return;
  }
  const std::string name = old != kNone ? graph.values[old].name : graph.label(node).name + "_bias";
  builder.enter(node.body);
  node.inputs.resize(std::max<size_t>(node.inputs.size(), input.index + 1), kNone);
  node.inputs[input.index] = builder.constant(name, std::move(data));
}

}  // namespace bitwright::onnx_format
