#include "bitwright/formats/onnx/runnable.h"

#include <algorithm>
#include <set>

#include "bitwright/formats/onnx/proto.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright::onnx_format {
namespace {

using OpName = std::pair<std::string, std::string>;  ///< Domain and op.

bool is_built_in(const std::string& domain) {
  return domain_of(domain).empty() || domain.starts_with("ai.onnx.") || domain.starts_with("com.microsoft");
}

/// Adds the ops outside the built-in domains, also those in subgraphs.
void collect_calls(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, std::set<OpName>& calls) {
  for (const onnx::NodeProto& node : nodes) {
    if (!is_built_in(node.domain())) calls.emplace(node.domain(), node.op_type());
    for (const onnx::AttributeProto& attribute : node.attribute()) collect_calls(attribute.g().node(), calls);
  }
}

/// The model's own functions, without those that come down to an op that the runtime does not have.
std::set<OpName> runnable_functions(const Graph& graph) {
  const auto model = message_of<onnx::ModelProto>(graph.extra);
  std::set<OpName> functions;
  std::map<OpName, std::vector<OpName>> callers;
  for (const onnx::FunctionProto& function : model.functions()) {
    functions.emplace(function.domain(), function.name());
    std::set<OpName> calls;
    collect_calls(function.node(), calls);
    for (const OpName& call : calls) callers[call].emplace_back(function.domain(), function.name());
  }
  std::vector<OpName> missing;
  for (const auto& entry : callers) {
    if (!functions.contains(entry.first)) missing.push_back(entry.first);
  }
  for (size_t i = 0; i < missing.size(); ++i) {
    for (const OpName& caller : callers[missing[i]]) {
      if (functions.erase(caller) != 0) missing.push_back(caller);
    }
  }
  return functions;
}

/// For each node of a sorted graph, whether it cannot run, or lies in a body whose owner cannot.
std::vector<bool> lost_nodes(const Graph& graph, const Uses& uses) {
  const std::set<OpName> functions = runnable_functions(graph);
  std::vector<bool> lost(graph.nodes.size());
  std::vector<bool> holds_lost(graph.bodies.size());
  const auto lost_value = [&](ValueId id) {
    return id != kNone && uses.producer(id) != kNone && lost[uses.producer(id)];
  };
  const auto lost_body = [&](BodyId id) {
    return holds_lost[id] || std::ranges::any_of(graph.bodies[id].outputs, lost_value);
  };
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const bool known = is_built_in(node.domain) || functions.contains({node.domain, node.op});
    lost[id] = !known || std::ranges::any_of(node.inputs, lost_value) || std::ranges::any_of(node.bodies(), lost_body);
    if (lost[id]) holds_lost[node.body] = true;
  }

  std::vector<bool> owner_lost(graph.bodies.size());
  for (NodeId id = graph.node_count() - 1; id >= 0; --id) {
    if (owner_lost[graph.nodes[id].body]) lost[id] = true;
    for (const BodyId body : graph.nodes[id].bodies()) owner_lost[body] = lost[id];
  }
  return lost;
}

}  // namespace

Graph runnable_part(Graph graph) {
  graph = sorted(std::move(graph));
  const Uses uses(graph);
  const std::vector<bool> lost = lost_nodes(graph, uses);

  std::vector<ValueId>& outputs = graph.main().outputs;
  std::erase_if(outputs, [&](ValueId id) { return uses.producer(id) != kNone && lost[uses.producer(id)]; });
  std::set<ValueId> returned(outputs.begin(), outputs.end());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!lost[id]) continue;
    for (const ValueId input : graph.nodes[id].inputs) {
      const bool computed = input != kNone && uses.producer(input) != kNone && !lost[uses.producer(input)];
      if (computed && returned.insert(input).second) outputs.push_back(input);
    }
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
