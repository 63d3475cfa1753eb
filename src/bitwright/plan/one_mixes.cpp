#include "bitwright/plan/one_mixes.h"

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/json_text.h"

namespace bitwright::one {
namespace {

/// Walks from nodes to those that feed them. Each step takes kNone and passes it on.
class Walk {
 public:
  explicit Walk(const Graph& graph) : graph_(graph), uses_(graph) {}

  /// The first node of this op that writes an input of `id`.
  NodeId back(NodeId id, std::string_view op) const {
    if (id == kNone) return kNone;
    for (const ValueId input : graph_.nodes[id].inputs) {
      const NodeId producer = input == kNone ? kNone : uses_.producer(input);
      if (producer != kNone && graph_.nodes[producer].is(op)) return producer;
    }
    return kNone;
  }

  /// Whether `id` is x - reduction(x).
  bool centres(NodeId id, std::string_view reduction) const {
    if (id == kNone || graph_.nodes[id].input(1) == kNone) return false;
    const NodeId reduced = uses_.producer(graph_.nodes[id].input(1));
    return reduced != kNone && graph_.nodes[reduced].is(reduction) &&
           graph_.nodes[reduced].input(0) == graph_.nodes[id].input(0);
  }

 private:
  const Graph& graph_;
  Uses uses_;
};

std::string layer_name(const Graph& graph, NodeId id) {
  const Value& output = graph.values[graph.nodes[id].outputs.at(0)];
  return output.stored_name.value_or(output.name);
}

}  // namespace

std::vector<int> depths(const Graph& graph) {
  std::vector<int> of_values(graph.values.size());
  std::vector<int> of_nodes;
  for (const Node& node : graph.nodes) {
    int depth = 0;
    for (const ValueId id : node.inputs) depth = id == kNone ? depth : std::max(depth, of_values[id]);
    for (const ValueId id : node.outputs) {
      if (id != kNone) of_values[id] = depth + 1;
    }
    of_nodes.push_back(depth);
  }
  return of_nodes;
}

std::set<NodeId> layer_norm_variances(const Graph& graph) {
  const Walk walk(graph);
  std::set<NodeId> found;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!graph.nodes[id].is("MUL")) continue;
    const NodeId centred = walk.back(id, "SUB");
    const NodeId root = walk.back(id, "RSQRT");
    const NodeId shifted = walk.back(root, "ADD");
    const NodeId variance = walk.back(shifted, "MEAN");
    const NodeId square = walk.back(variance, "MUL");
    if (square == kNone || !walk.centres(centred, "MEAN") || walk.back(square, "SUB") != centred) continue;
    if (graph.nodes[square].input(0) == graph.nodes[square].input(1)) found.insert({square, variance, shifted, root});
  }
  return found;
}

std::set<NodeId> softmax_exponentials(const Graph& graph) {
  const Walk walk(graph);
  std::set<NodeId> found;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!graph.nodes[id].is("DIV")) continue;
    const NodeId power = walk.back(id, "EXP");
    const NodeId shifted = walk.back(power, "SUB");
    if (!walk.centres(shifted, "REDUCE_MAX") || walk.back(walk.back(id, "SUM"), "EXP") != power) continue;
    if (graph.nodes[id].input(0) == graph.nodes[power].outputs[0]) found.insert({shifted, power});
  }
  return found;
}

Config int16_config(const Graph& graph, const std::set<NodeId>& nodes) {
  Config config{.candidates = {{}}};
  std::set<std::string> seen;
  for (const NodeId id : nodes) {
    if (graph.nodes[id].outputs.empty()) continue;
    const std::string name = layer_name(graph, id);
    if (seen.insert(name).second) config.candidates[0].emplace_back(name, LayerType{DType::Int16, true});
  }
  return config;
}

std::vector<double> visq_errors(const Graph& graph, const Path& file) {
  const nlohmann::ordered_json root = read_json(file);
  std::map<std::string, double> by_name;
  try {
    root.at("error").at(0).get_to(by_name);
  } catch (const nlohmann::json::exception&) {
    throw error(R"({}: it is not a file of visq, which has the form {{"error": [{{"LAYER": 0.5}}]}})", file.string());
  }
  std::vector<double> errors(graph.nodes.size());
  bool matched = false;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const auto found = graph.nodes[id].outputs.empty() ? by_name.end() : by_name.find(layer_name(graph, id));
    if (found == by_name.end()) continue;
    errors[id] = found->second;
    matched = true;
  }
  if (!matched) throw error("{}: it names none of the model's layers; leave it out", file.string());
  return errors;
}

}  // namespace bitwright::one
