// Preparing copies constants, for each layer and for each branch that slices one, and so do tied tables.
#include <cstring>
#include <set>

#include "bitwright/base/files.h"
#include "bitwright/formats/onnx/kernel_writer.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/numerics/halves.h"

namespace bitwright::onnx_format {
namespace {

constexpr int64_t kLeastElements = 64;
/// For a constant that takes a node to reach.
constexpr int64_t kLeastMatrix = 256;
/// For a float32 table that stays tied to its head.
constexpr int64_t kLeastTable = 16384;

/// The bits of one element.
uint32_t element(const Tensor& tensor, int64_t index) {
  const int bits = bits_of(tensor.dtype());
  uint32_t word = 0;
  std::memcpy(&word, &tensor.bytes().view[index * bits / 8], (bits + 7) / 8);
  return bits == 4 ? (word >> (index % 2 * 4)) & 15 : word;
}

bool is_transpose(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.shape()[0];
  const int64_t columns = a.shape()[1];
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      if (element(a, r * columns + c) != element(b, c * rows + r)) return false;
    }
  }
  return true;
}

class Sharer {
 public:
  explicit Sharer(Graph& graph) : graph_(graph), uses_(graph), builder_(graph) {}

  void run() {
    const std::set<ValueId> inputs(graph_.main().inputs.begin(), graph_.main().inputs.end());
    const auto count = static_cast<ValueId>(graph_.values.size());
    for (ValueId id = 0; id < count; ++id) {
      if (graph_.values[id].data.size() >= kLeastElements && !uses_.returned(id) && !inputs.contains(id)) share(id);
    }
    replace_reads(graph_, replacements_);
  }

 private:
  /// The codes of a dense layer or a table, the scales of their blocks, or their weights in a half type.
  bool is_matrix(ValueId id) const {
    const Tensor& data = graph_.values[id].data;
    const bool is_codes = is_integer(data.dtype()) && bits_of(data.dtype()) <= 8;
    if (is_half(data.dtype())) return data.size() >= kLeastMatrix && data.rank() == 2;
    if (data.size() < kLeastMatrix || (!is_codes && data.dtype() != DType::Float32)) return false;
    if (data.rank() != 2) return is_codes && data.rank() == 3 && !graph_.values[id].encoding;
    return is_codes || std::ranges::any_of(uses_.readers(id), [&](const Use& use) {
             return use.index > 0 && is_quantized(graph_, graph_.nodes[use.node]);
           });
  }

  void share(ValueId id) {
    const Tensor data = graph_.values[id].data;
    const bool matrix = is_matrix(id);
    if (!matrix && data.dtype() != DType::Float32 && !is_half(data.dtype())) return;
    std::vector<ValueId>& equals = equals_[{data.dtype(), as_text(data.bytes())}];
    for (const ValueId first : equals) {
      if (graph_.values[first].data.shape() != data.shape()) continue;
      return give_way(id, first, graph_.values[first].body != graph_.values[id].body, first);
    }
    if (matrix && !equals.empty()) return derive(id, {"Reshape", {equals[0]}});
    if (data.rank() == 2) {
      for (const auto& [first, is_own] : by_shape_[{data.dtype(), data.shape()[1], data.shape()[0]}]) {
        const bool is_worth_a_node = matrix || is_own || data.size() >= kLeastTable;
        if (!is_worth_a_node || !is_transpose(graph_.values[first].data, data)) continue;
        if (equals.empty()) equals_.erase({data.dtype(), as_text(data.bytes())});
        return derive(id, {"Transpose", {first}});
      }
      by_shape_[{data.dtype(), data.shape()[0], data.shape()[1]}].emplace_back(id, matrix);
    }
    equals.push_back(id);
  }

  /// The runtime folds the node as it loads the model.
  void derive(ValueId id, Node node) {
    const ValueId first = node.inputs[0];
    const auto [entry, is_new] = derived_.try_emplace({first, node.op, graph_.values[id].data.shape()});
    if (is_new) {
      const Shape shape = graph_.values[id].data.shape();
      if (node.is("Reshape")) node.inputs.push_back(builder_.constant("shape", Tensor::list(shape)));
      entry->second = builder_.add_like(id, "_shared");
      node.outputs = {entry->second};
      builder_.add(std::move(node));
    }
    give_way(id, entry->second, true, first);
  }

  void give_way(ValueId id, ValueId replacement, bool to_main, ValueId first) {
    replacements_[id] = replacement;
    graph_.values[id].data = {};
    if (Value& kept = graph_.values[first]; to_main && kept.body != kMainBody) {
      kept.body = kMainBody;
      kept.stored_name.reset();
    }
  }

  Graph& graph_;
  Uses uses_;
  Builder builder_;
  std::map<std::pair<DType, std::string_view>, std::vector<ValueId>> equals_;
  std::map<std::tuple<DType, int64_t, int64_t>, std::vector<std::pair<ValueId, bool>>> by_shape_;
  std::map<std::tuple<ValueId, std::string, Shape>, ValueId> derived_;
  std::unordered_map<ValueId, ValueId> replacements_;
};

}  // namespace

void share_constants(Graph& graph) { Sharer(graph).run(); }

}  // namespace bitwright::onnx_format
