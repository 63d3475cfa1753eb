#include "bitwright/plan/range_names.h"

#include <unordered_map>

#include "bitwright/base/text.h"
#include "bitwright/ir/flow.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

using Names = std::unordered_map<std::string, ValueId>;

Names tensor_names(const Graph& graph) {
  const Uses uses(graph);
  Names names;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (uses.used(id) || uses.producer(id) != kNone) names.try_emplace(graph.values[id].name, id);
  }
  return names;
}

/// Where a node was expanded into several, the first has its inputs and the last its outputs.
Names port_names(const Graph& graph) {
  Names names;
  for (const Node& node : graph.nodes) {
    std::vector<Label> labels = node.absorbed;
    labels.push_back(graph.label(node));
    for (const Label& label : labels) {
      const auto input = [&](const std::string& slot, size_t index) {
        if (node.input(index) != kNone) names.try_emplace(label.name + "_" + slot, node.inputs[index]);
      };
      input("data", 0);
      input("lhs", 0);
      input("rhs", 1);
      for (size_t i = 0; i < node.inputs.size(); ++i) input(fmt::format("arg{}", i), i);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] == kNone) continue;
        if (i == 0) names[label.name + "_output"] = node.outputs[i];
        names[fmt::format("{}_output{}", label.name, i)] = names[fmt::format("{}_{}", label.name, i)] = node.outputs[i];
      }
    }
  }
  return names;
}

ValueId look_up(const Names& names, const std::string& name) {
  const auto found = names.find(name);
  return found != names.end() ? found->second : kNone;
}

/// Of such nodes, preparing drops only those that copy their input.
bool keeps_in_place(const Graph& graph, const Format& format, const Node& node) {
  const Flow flow = format.flow(graph, node, [&](ValueId id) { return graph.values[id].static_shape(); });
  return flow.kind == Flow::Kind::Move && std::ranges::all_of(flow.routes, &Flow::Route::empty);
}

/// By value of `original`: the value of the prepared graph that has its name, or else that it is a plain copy of.
std::vector<ValueId> counterparts(const Graph& original, const Format& format, const Names& prepared) {
  std::vector<ValueId> found;
  for (const Value& value : original.values) found.push_back(look_up(prepared, value.name));
  std::vector<std::pair<ValueId, ValueId>> copies;
  for (const Node& node : original.nodes) {
    if (node.input(0) == kNone || node.outputs.empty() || node.outputs[0] == kNone) continue;
    if (keeps_in_place(original, format, node)) copies.emplace_back(node.inputs[0], node.outputs[0]);
  }
  for (const auto& [from, to] : copies) {
    if (found[to] == kNone) found[to] = found[from];
  }
  for (auto copy = copies.rbegin(); copy != copies.rend(); ++copy) {
    if (found[copy->first] == kNone) found[copy->first] = found[copy->second];
  }
  return found;
}

Error unknown(const RangeRow& row, const Graph& graph, const Names& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, id] : tensors) {
    if (graph.constant(id) == nullptr) names.push_back(name);
  }
  return error("{}: the model has no tensor '{:.200}'{} --save-range-table lists those that have a range", row.place,
               row.name, names.empty() ? ";" : suggestion(row.name, names));
}

}  // namespace

std::vector<ValueId> listed_values(const RangeTable& table, const Graph& graph, const Graph& original,
                                   const Format& format) {
  const Names prepared = tensor_names(graph);
  const Names tensors = tensor_names(original);
  const Names ports = port_names(original);
  const std::vector<ValueId> counterpart = counterparts(original, format, prepared);
  std::unordered_map<std::string, Range> seen;
  std::vector<ValueId> values;
  for (const RangeRow& row : table) {
    if (seen.try_emplace(row.name, row.range).first->second != row.range) {
      throw error("{}: '{}' is listed twice, with different ranges; keep one", row.place, row.name);
    }
    values.push_back(look_up(prepared, row.name));
    if (values.back() != kNone) continue;
    const ValueId id = look_up(tensors.contains(row.name) ? tensors : ports, row.name);
    if (id == kNone) throw unknown(row, original, tensors);
    values.back() = counterpart[id];
  }
  return values;
}

}  // namespace bitwright
