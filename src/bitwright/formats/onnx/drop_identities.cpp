#include <algorithm>

#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

bool is_idle_dropout(const Graph& graph, const Uses& uses, const Node& node) {
  if (node.outputs.size() > 1 && node.outputs[1] != kNone && uses.used(node.outputs[1])) return false;
  const Tensor* training = graph.constant(node.input(2));
  return node.input(2) == kNone || (training != nullptr && training->to_vector<int32_t>() == std::vector{0});
}

bool copies_its_input(const Graph& graph, const Uses& uses, const Node& node) {
  if (node.input(0) == kNone || node.outputs.empty() || node.outputs[0] == kNone) return false;
  if (node.is("Cast")) {
    const DType from = graph.values[node.inputs[0]].dtype;
    return from != DType::Unknown && onnx_type(from) == node.get<int64_t>("to");
  }
  return node.is("Identity") || (node.is("Dropout") && is_idle_dropout(graph, uses, node));
}

Graph drop_copies(Graph graph, bool only_casts) {
  const Uses uses(graph);
  std::unordered_map<ValueId, ValueId> replacements;
  for (Node& node : graph.nodes) {
    if ((only_casts && !node.is("Cast")) || !copies_its_input(graph, uses, node)) continue;
    ValueId x = node.inputs[0];
    while (replacements.contains(x)) x = replacements[x];
    const ValueId y = node.outputs[0];

    if (!uses.returned(y)) {
      replacements[y] = x;
      node.remove();
    } else if (uses.producer(x) != kNone && !uses.returned(x) && graph.values[x].body == node.body) {
      // An output keeps its name, so x's producer now writes it.
      std::ranges::replace(graph.nodes[uses.producer(x)].outputs, x, y);
      replacements[x] = y;
      node.remove();
    } else {
      node = Node{
          .op = "Identity", .inputs = {x}, .outputs = {y}, .name = node.name, .body = node.body, .extra = node.extra};
    }
  }
  replace_reads(graph, replacements);
  return tidy(std::move(graph));
}

}  // namespace

Graph drop_identities(Graph graph) { return drop_copies(std::move(graph), false); }
Graph drop_idle_casts(Graph graph) { return drop_copies(std::move(graph), true); }

}  // namespace bitwright::onnx_format
