#include "bitwright/plan/shared_matrices.h"

#include "bitwright/base/spill.h"

namespace bitwright {
namespace {

/// Equal matrices have equal keys, whichever way they lie.
struct Key {
  int bits;
  int64_t rows;
  std::vector<float> last_row;
  bool operator<(const Key& other) const {
    return std::tie(bits, rows, last_row) < std::tie(other.bits, other.rows, other.last_row);
  }
};

Key key_of(const Tensor& matrix, int row_axis, int bits) {
  const int64_t rows = matrix.shape()[row_axis];
  const int64_t width = matrix.shape()[1 - row_axis];
  Key key{bits, rows, std::vector<float>(width)};
  const auto values = matrix.values<float>();
  for (int64_t i = 0; i < width; ++i)
    key.last_row[i] = values[row_axis == 0 ? (rows - 1) * width + i : (i + 1) * rows - 1];
  set_aside(matrix);
  return key;
}

Tensor laid_out_as(const Graph& graph, const MatrixUse& from, const MatrixUse& to) {
  const Tensor& matrix = graph.values[from.value(graph)].data;
  return from.row_axis == to.row_axis ? matrix : matrix.transposed({1, 0});
}

}  // namespace

std::optional<MatrixUse> matrix_use(NodeId node, const Traits& traits) {
  if (traits.table_slot >= 0) return MatrixUse{node, traits.table_slot, 0, true};
  if (traits.dense()) return MatrixUse{node, traits.find(Role::Weight), traits.weight_axis, false};
  return std::nullopt;
}

std::vector<std::vector<MatrixUse>> shared_matrices(const Graph& graph, const Format& format, const Plan& plan) {
  std::map<Key, std::vector<MatrixUse>> alike;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const std::optional<MatrixUse> use = matrix_use(id, format.traits(graph, graph.nodes[id]));
    const Encoding* encoding = use ? plan.encoding_at(use->port()) : nullptr;
    // A table between integer neighbours has their scale.
    if (encoding == nullptr || is_float(encoding->scheme.type) ||
        (use->is_table && plan.id_at(Port::output(id, 0)) != kNone)) {
      continue;
    }
    alike[key_of(graph.values[use->value(graph)].data, use->row_axis, encoding->scheme.bits)].push_back(*use);
  }
  std::vector<std::vector<MatrixUse>> sets;
  for (auto& [key, uses] : alike) {
    std::ranges::stable_sort(uses, {}, &MatrixUse::is_table);
    const MatrixUse first = uses[0];
    if (uses.size() == 1 || first.is_table) continue;
    std::erase_if(uses, [&](const MatrixUse& use) {
      return use.node != first.node && laid_out_as(graph, first, use) != graph.values[use.value(graph)].data;
    });
    for (const MatrixUse& use : uses) set_aside(graph.values[use.value(graph)].data);
    if (uses.size() > 1) sets.push_back(std::move(uses));
  }
  return sets;
}

void copy_matrix(Graph& graph, const MatrixUse& from, const MatrixUse& to) {
  graph.values[to.value(graph)].data =
      from.row_axis == to.row_axis ? graph.values[from.value(graph)].data : spilled(laid_out_as(graph, from, to));
}

Encoding transposed(Encoding encoding, const Shape& shape) {
  const Shape blocks = encoding.scheme.granularity.blocks(shape);
  encoding.scale = Tensor(blocks, std::move(encoding.scale)).transposed({1, 0}).to_vector<float>();
  encoding.zero_point = Tensor(blocks, std::move(encoding.zero_point)).transposed({1, 0}).to_vector<int64_t>();
  std::vector<int64_t>& block = encoding.scheme.granularity.block;
  block.resize(2);
  std::swap(block[0], block[1]);
  return encoding;
}

}  // namespace bitwright
