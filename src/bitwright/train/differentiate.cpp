#include "bitwright/train/differentiate.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/train/gradient_rules.h"
#include "bitwright/train/ops.h"

namespace bitwright::training {
namespace {

/// By value: whether it may be a real number that changes with a parameter. Nested bodies come before their owners.
std::vector<bool> varying_values(const Graph& graph, const std::vector<ValueId>& parameters) {
  std::vector<bool> varies(graph.values.size());
  std::vector<bool> body_varies(graph.bodies.size());
  for (const ValueId id : parameters) varies[id] = true;
  for (const Node& node : graph.nodes) {
    const bool reads = std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNone && varies[id]; }) ||
                       std::ranges::any_of(node.bodies(), [&](BodyId body) { return body_varies[body]; });
    if (!reads) continue;
    body_varies[node.body] = true;
    for (const ValueId id : node.outputs) {
      if (id != kNone) varies[id] = graph.values[id].dtype == DType::Unknown || is_float(graph.values[id].dtype);
    }
  }
  return varies;
}

/// Moves the nodes that depend on `seed` behind the others from `first` on. ONNX Runtime computes a node's inputs in
/// falling order of their producers' places, so it then makes a mask or a slope only once the gradient for it is there,
/// and not those of all layers at once.
void put_gradients_last(Graph& graph, NodeId first, ValueId seed) {
  std::vector<bool> is_gradient(graph.values.size());
  is_gradient[seed] = true;
  const std::span added = std::span(graph.nodes).subspan(first);
  for (const Node& node : added) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return id != kNone && is_gradient[id]; })) continue;
    for (const ValueId id : node.outputs) is_gradient[id] = true;
  }
  std::ranges::stable_partition(added, [&](const Node& node) { return !is_gradient[node.outputs[0]]; });
}

/// The nodes that stopped a gradient, by their op and its form.
using Stops = std::map<std::string, std::vector<std::string>>;

std::vector<std::string> to_lines(const Stops& stops) {
  std::vector<std::string> lines;
  for (const auto& [form, names] : stops) {
    const std::string others = names.size() > 1 ? " and " + counted(names.size() - 1, "other node") : "";
    lines.push_back(fmt::format("the gradient stops at '{}'{}, as there is no rule for {}", names[0], others, form));
  }
  return lines;
}

}  // namespace

Derivative differentiate(Graph graph, ValueId loss, const std::vector<ValueId>& parameters) {
  graph = with_shapes(std::move(graph));
  const std::vector<bool> varies = varying_values(graph, parameters);
  Builder builder(graph);
  std::vector<Term> gradients(graph.values.size());
  const NodeId forward_nodes = graph.node_count();
  const Term result{&builder, loss};
  if (varies[loss]) gradients[loss] = op("Expand", {result.scalar(1), shape_of(result)});

  Stops stops;
  for (NodeId id = forward_nodes - 1; id >= 0; --id) {
    Backward backward{&builder, graph.nodes[id]};
    const Node& node = backward.node;
    for (const ValueId y : node.outputs) backward.output_gradients.push_back(y == kNone ? Term{} : gradients[y]);
    if (std::ranges::none_of(backward.output_gradients, &Term::operator bool)) continue;
    for (const ValueId x : node.inputs) backward.wanted.push_back(x != kNone && varies[x]);
    if (node.bodies().empty() && std::ranges::count(backward.wanted, true) == 0) continue;

    Gradients own;
    try {
      const Rule rule = rule_for(node);
      if (rule == nullptr) throw NoRule{};
      own = rule(backward);
    } catch (const NoRule& missing) {
      stops[missing.form.empty() ? node.op : node.op + " " + missing.form].push_back(graph.label(node).name);
    }
    for (size_t i = 0; i < own.size(); ++i) {
      if (!own[i] || !backward.wants(i)) continue;
      Term& total = gradients[node.inputs[i]];
      total = total ? total + own[i] : own[i];
    }
  }

  if (gradients[loss]) put_gradients_last(graph, forward_nodes, gradients[loss].id);

  std::vector<ValueId> found;
  for (const ValueId id : parameters) found.push_back(gradients[id].id);
  return {std::move(graph), std::move(found), to_lines(stops)};
}

}  // namespace bitwright::training
