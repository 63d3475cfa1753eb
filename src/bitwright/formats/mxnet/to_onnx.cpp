// The two walks over a symbol: backwards to find its inputs, and forwards to write its nodes.
#include <set>

#include "bitwright/base/text.h"
#include "bitwright/formats/mxnet/checkpoint.h"
#include "bitwright/formats/mxnet/operators.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::mxnet_format {
namespace {

/// What a node's readers want of it.
struct Demand {
  bool needed = false;
  const SymbolNode* parameter_of = nullptr;
  std::optional<Dims> shape;
};

template <class Action>
auto at_node(const Checkpoint& checkpoint, const SymbolNode& node, Action action) {
  try {
    return action();
  } catch (const Error& failure) {
    throw error("{}: {} '{}': {}", checkpoint.symbol_file.string(), node.is_variable() ? "input" : node.op, node.name,
                failure.what());
  }
}

const Tensor* stored(const Checkpoint& checkpoint, const SymbolNode& node) {
  const auto found = checkpoint.params.find(node.name);
  return node.is_variable() && found != checkpoint.params.end() ? &found->second : nullptr;
}

std::optional<Dims> expected_shape(const Operator& row, size_t index, const Site& site) {
  if (index == 0 && row.expects != nullptr) return row.expects(site);
  if (row.slot(index) == 'R' && site.result) return Dims(site.result->size());
  return row.slot(index) == 'S' ? site.result : std::nullopt;
}

void pass_back(const Checkpoint& checkpoint, size_t index, const Operator& row, std::vector<Demand>& demands) {
  const SymbolNode& node = checkpoint.symbol.nodes[index];
  const Tensor* weight =
      node.inputs.size() > 1 ? stored(checkpoint, checkpoint.symbol.nodes[node.inputs[1].node]) : nullptr;
  const Site site{&node.settings, weight, demands[index].shape};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (row.slot(i) == 'L') continue;
    Demand& input = demands[node.inputs[i].node];
    input.needed = true;
    if (row.slot(i) == 'P') input.parameter_of = &node;
    if (row.slot(i) == 'V' && input.parameter_of == nullptr) input.parameter_of = demands[index].parameter_of;
    if (!input.shape && node.inputs[i].output == 0) input.shape = expected_shape(row, i, site);
  }
}

std::vector<Demand> demands_of(const Checkpoint& checkpoint) {
  const Symbol& symbol = checkpoint.symbol;
  std::vector<Demand> demands(symbol.nodes.size());
  for (const Entry& head : symbol.heads) demands[head.node].needed = true;
  std::map<std::string, std::string> unknown;  // Each operator with its first node.
  for (size_t index = symbol.nodes.size(); index-- > 0;) {
    const SymbolNode& node = symbol.nodes[index];
    if (!demands[index].needed || node.is_variable()) continue;
    if (const Operator* row = operator_named(node.op)) {
      at_node(checkpoint, node, [&] { pass_back(checkpoint, index, *row, demands); });
      continue;
    }
    unknown[node.op] = node.name;
    for (const Entry& input : node.inputs) demands[input.node].needed = true;
  }
  if (unknown.empty()) return demands;
  std::vector<std::string> lines;
  for (const auto& [op, name] : unknown) lines.push_back(fmt::format("{} (node '{}')", op, name));
  throw error("{}: unknown operator{} {}; cut the model before that with --outputs", checkpoint.symbol_file.string(),
              lines.size() > 1 ? "s" : "", join_some(lines, 8));
}

void require_data_input(const Checkpoint& checkpoint, const SymbolNode& variable, const Demand& demand) {
  const bool from_gluon = variable.settings.has("__lr_mult__") && variable.settings.has("__shape__");
  if (demand.parameter_of == nullptr && !from_gluon) return;
  const std::string owner = demand.parameter_of != nullptr ? fmt::format(" of '{}'", demand.parameter_of->name) : "";
  throw error("{}: the parameter '{}'{} is missing; name the weights of {} with --params",
              checkpoint.params_file.string(), variable.name, owner, checkpoint.symbol_file.filename().string());
}

class Translation {
 public:
  Translation(const Checkpoint& checkpoint, Graph& graph)
      : checkpoint_(&checkpoint), graph_(&graph), emitter_(graph), outputs_(checkpoint.symbol.nodes.size()) {}

  void run() {
    const std::vector<SymbolNode>& nodes = checkpoint_->symbol.nodes;
    const std::vector<Demand> demands = demands_of(*checkpoint_);
    std::map<std::string, ValueId> variables;
    for (const ValueId id : graph_->main().inputs) variables[graph_->values[id].name] = id;
    for (size_t index = 0; index < nodes.size(); ++index) {
      const SymbolNode& node = nodes[index];
      if (!demands[index].needed || !node.is_variable()) continue;
      if (!variables.contains(node.name)) {
        variables[node.name] = emitter_.builder().constant(node.name, checkpoint_->params.at(node.name));
      }
      outputs_[index] = {variables[node.name]};
    }
    for (size_t index = 0; index < nodes.size(); ++index) {
      if (!demands[index].needed || nodes[index].is_variable()) continue;
      outputs_[index] = at_node(*checkpoint_, nodes[index], [&] { return translate(nodes[index]); });
    }
    return_heads();
  }

 private:
  ValueId value_of(const Entry& entry) const {
    if (entry.output < outputs_[entry.node].size()) return outputs_[entry.node][entry.output];
    throw error("output {} of '{}' is asked for, but at inference that has {}", entry.output,
                checkpoint_->symbol.nodes[entry.node].name, counted(outputs_[entry.node].size(), "output"));
  }

  Values translate(const SymbolNode& node) {
    const Operator& row = *operator_named(node.op);
    Values inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (row.slot(i) != 'L') inputs.push_back(value_of(node.inputs[i]));
    }
    std::vector<Label> labels{{node.name, row.names[0]}};
    if (node.op != row.names[0]) labels.push_back({node.name, node.op});
    emitter_.begin(node, std::move(inputs), std::move(labels));
    const Values results = row.rule(emitter_);
    emitter_.end(results);
    return results;
  }

  /// ONNX returns a value once, and only if a node wrote it.
  void return_heads() {
    std::set<Entry> returned;
    for (const Entry& head : checkpoint_->symbol.heads) {
      const SymbolNode& node = checkpoint_->symbol.nodes[head.node];
      ValueId id = at_node(*checkpoint_, node, [&] { return value_of(head); });
      if (!returned.insert(head).second || node.is_variable()) {
        emitter_.begin(node, {}, {});
        id = emitter_.op("Identity", {id});
        emitter_.end({id});
      }
      graph_->main().outputs.push_back(id);
    }
  }

  const Checkpoint* checkpoint_;
  Graph* graph_;
  Emitter emitter_;
  std::vector<Values> outputs_;  ///< Of each node of the symbol.
};

}  // namespace

Graph input_graph(const Checkpoint& checkpoint) {
  Graph graph{.opsets = {{"", kOpset}}};
  graph.main().name = checkpoint.symbol_file.stem().string();
  Builder builder(graph);
  const std::vector<Demand> demands = demands_of(checkpoint);
  std::set<std::string> seen;
  for (size_t index = 0; index < demands.size(); ++index) {
    const SymbolNode& node = checkpoint.symbol.nodes[index];
    if (!demands[index].needed || !node.is_variable() || stored(checkpoint, node) != nullptr) continue;
    require_data_input(checkpoint, node, demands[index]);
    if (!seen.insert(node.name).second) continue;
    at_node(checkpoint, node, [&] {
      if (node.name.empty()) throw error("it has no name");
      // The sizes of __shape__ are those of some training run, so only their number counts.
      const size_t noted = node.settings.tuple("__shape__").size();
      const std::optional<Dims> shape = demands[index].shape || noted == 0 ? demands[index].shape : Dims(noted);
      builder.input(node.name, dtype_of_code(std::max<int64_t>(node.settings.integer("__dtype__", 0), 0)), shape);
    });
  }
  return graph;
}

Graph to_onnx(const Checkpoint& checkpoint, Graph inputs) {
  Translation(checkpoint, inputs).run();
  return tidy(std::move(inputs));
}

}  // namespace bitwright::mxnet_format
