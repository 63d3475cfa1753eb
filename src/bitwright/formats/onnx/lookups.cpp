#include "bitwright/formats/onnx/lookups.h"

#include <algorithm>

#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"

namespace bitwright::onnx_format {
namespace {

bool is_one_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

bool retypes(const Node& node) {
  return is_conversion(node) || is_one_of(node, {"Cast", "DequantizeLinear", "Identity"});
}

bool keeps_elements(const Node& node) {
  return retypes(node) || is_one_of(node, {"Expand", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});
}

/// Where a value comes from, behind the nodes that `passes`.
ValueId source_of(ValueId id, const Graph& graph, const Uses& uses, bool (*passes)(const Node&)) {
  while (id != kNone && uses.producer(id) != kNone && passes(graph.nodes[uses.producer(id)])) {
    id = graph.nodes[uses.producer(id)].input(0);
  }
  return id;
}

/// The inputs that hold indices, each with the input that holds their table.
std::vector<std::pair<int, int>> lookups_of(const Node& node) {
  if (node.is("Gather") && node.get<int64_t>("axis") == 0) return {{1, 0}};
  if (node.op == "GatherBlockQuantized" && node.get<int64_t>("gather_axis") == 0) return {{1, 0}};
  if (node.op == "EmbedLayerNormalization") return {{0, 2}, {1, 4}};
  return {};
}

/// 0 unless the value is a constant matrix.
int64_t rows_of(ValueId id, const Graph& graph, const Uses& uses) {
  const ValueId source = source_of(id, graph, uses, retypes);
  if (source == kNone) return 0;
  const Tensor* table = graph.constant(source);
  if (const NodeId producer = uses.producer(source); producer != kNone && graph.nodes[producer].is("Constant")) {
    table = graph.nodes[producer].find<Tensor>("value");
  }
  return table != nullptr && table->rank() == 2 ? table->shape()[0] : 0;
}

}  // namespace

std::map<std::string, int64_t> table_rows(const Graph& graph) {
  const Uses uses(graph);
  const std::vector<ValueId> feeds = graph.feeds();
  // An id must fit every table that is always read, but only one of those in branches.
  std::map<std::string, int64_t> always;
  std::map<std::string, int64_t> in_bodies;
  for (const Node& node : graph.nodes) {
    for (const auto& [indices, table] : lookups_of(node)) {
      const ValueId source = source_of(node.input(indices), graph, uses, keeps_elements);
      const int64_t rows = rows_of(node.input(table), graph, uses);
      if (rows == 0 || std::ranges::count(feeds, source) == 0) continue;
      const bool main = node.body == kMainBody;
      int64_t& known = (main ? always : in_bodies).try_emplace(graph.values[source].name, rows).first->second;
      known = main ? std::min(known, rows) : std::max(known, rows);
    }
  }
  always.merge(in_bodies);
  return always;
}

}  // namespace bitwright::onnx_format
