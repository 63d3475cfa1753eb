#include "bitwright/train/cancel_transposes.h"

#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/runtime/training_kernels.h"

namespace bitwright::training {
namespace {

/// A value that is `source`, transposed.
struct View {
  ValueId source;
  Shape order;
};

/// How many of its first inputs the node works on element by element, while the others are scalars.
size_t elementwise_inputs(const Node& node) {
  if (node.is("Add")) return 2;
  const bool rounds = node.domain == kTrainingDomain && node.op == "FakeQuantize" && node.get<int64_t>("axis") < 0;
  return rounds || node.is("Relu") || node.is("Clip") || node.is("Identity") ? 1 : 0;
}

bool undoes(const Shape& second, const Shape& first) {
  for (size_t axis = 0; axis < second.size() && second.size() == first.size(); ++axis) {
    if (std::cmp_not_equal(first.at(second[axis]), axis)) return false;
  }
  return second.size() == first.size();
}

}  // namespace

Graph cancel_transposes(Graph graph) {
  Builder builder(graph);
  std::unordered_map<ValueId, View> views;
  std::unordered_map<ValueId, ValueId> same;
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    Node& node = graph.nodes[id];
    if (node.body != kMainBody) continue;
    for (ValueId& input : node.inputs) input = same.contains(input) ? same[input] : input;
    const auto first = views.find(node.input(0));
    if (const Shape* order = node.is("Transpose") ? node.find<Shape>("perm") : nullptr) {
      if (first != views.end() && undoes(*order, first->second.order)) {
        same[node.outputs[0]] = first->second.source;
      } else {
        views[node.outputs[0]] = {node.inputs[0], *order};
      }
      continue;
    }
    const std::span moved(node.inputs.data(), elementwise_inputs(node));
    if (moved.empty() || first == views.end()) continue;
    const Shape order = first->second.order;
    if (!std::ranges::all_of(moved, [&](ValueId x) { return views.contains(x) && views[x].order == order; })) continue;
    for (ValueId& input : moved) input = views[input].source;
    const ValueId output = node.outputs[0];
    const ValueId inner = node.outputs[0] = builder.add(Value{.name = graph.values[output].name});
    views[output] = {inner, order};
    builder.add(Node{.op = "Transpose", .inputs = {inner}, .outputs = {output}, .attributes = {{"perm", order}}});
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::training
