#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

/// The only reader of the node's only output, if it is an `op`.
Node* follower(Graph& graph, const Uses& uses, const Node& node, std::string_view op) {
  if (node.outputs.size() != 1 || node.outputs[0] == kNone) return nullptr;
  const NodeId next = uses.only_reader(node.outputs[0]);
  return next != kNone && graph.nodes[next].is(op) ? &graph.nodes[next] : nullptr;
}

}  // namespace

Graph relu_before_pool(Graph graph) {
  const Uses uses(graph);
  Builder builder(graph);
  for (const Node& layer : graph.nodes) {
    if (!layer.is("Conv") && !layer.is("ConvTranspose")) continue;
    Node* pool = follower(graph, uses, layer, "MaxPool");
    Node* relu = pool != nullptr ? follower(graph, uses, *pool, "Relu") : nullptr;
    if (relu == nullptr) continue;

    builder.enter(layer.body);
    const ValueId clamped = builder.add_like(layer.outputs[0], "_relu");
    relu->inputs = layer.outputs;
    pool->inputs = {clamped};
    pool->outputs = std::exchange(relu->outputs, {clamped});
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
