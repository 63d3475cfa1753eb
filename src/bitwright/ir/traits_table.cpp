#include "bitwright/ir/traits_table.h"

namespace bitwright {

TraitsTable::TraitsTable(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    for (const std::string_view op : row.ops) rows_[op] = {row.kind, row.roles};
  }
}

Traits TraitsTable::look_up(const Node& node) const {
  constexpr std::string_view kLetters = "-DWBSHC";  // in the order of Role
  const auto found = node.domain.empty() ? rows_.find(node.op) : rows_.end();
  const auto [kind, roles] = found != rows_.end() ? found->second : std::pair{OpKind::Other, std::string_view("D-")};
  Traits traits{.kind = kind};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    traits.roles.push_back(static_cast<Role>(kLetters.find(roles[std::min(i, roles.size() - 1)])));
  }
  if (kind == OpKind::Layer) traits.bias_slot = static_cast<int>(roles.find('B'));
  return traits;
}

bool is_table(const Graph& graph, ValueId id) {
  constexpr int64_t kLeastElements = 4096;
  constexpr int64_t kLeastWidth = 16;  // each row needs a scale
  const Tensor* data = graph.constant(id);
  return data != nullptr && data->rank() == 2 && data->size() >= kLeastElements && data->shape()[1] >= kLeastWidth &&
         (is_float(data->dtype()) || graph.values[id].encoding);
}

void require_plain_bias(const Graph& graph, const Node& node, Traits& traits) {
  const ValueId id = node.input(traits.find(Role::Bias));
  const Tensor* bias = graph.constant(id);
  if (id != kNone && (bias == nullptr || bias->shape() != Shape{traits.output_channels})) {
    traits.obstacle = "its bias is not one constant per channel";
  }
}

}  // namespace bitwright
