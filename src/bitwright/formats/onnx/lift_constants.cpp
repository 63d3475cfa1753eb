#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

/// No tensor for strings, sparse tensors and types that only pass through.
Tensor value_of(const Node& node) {
  if (const auto* tensor = node.find<Tensor>("value")) return *tensor;
  if (const auto* number = node.find<float>("value_float")) return Tensor::scalar(*number);
  if (const auto* number = node.find<int64_t>("value_int")) return Tensor::scalar(*number);
  if (const auto* list = node.find<std::vector<float>>("value_floats")) return Tensor::list(*list);
  if (const auto* list = node.find<std::vector<int64_t>>("value_ints")) return Tensor::list(*list);
  return {};
}

}  // namespace

Graph lift_constants(Graph graph) {
  for (BodyId body = 0; body < std::ssize(graph.bodies); ++body) graph.bodies[body].inputs = graph.feeds(body);
  for (Node& node : graph.nodes) {
    if (!node.is("Constant") || node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
    if (Tensor tensor = value_of(node)) {
      graph.values[node.outputs[0]].set_data(std::move(tensor));
      node.remove();
    }
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
