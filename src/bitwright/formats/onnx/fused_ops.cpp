#include "bitwright/formats/onnx/fused_ops.h"

#include <algorithm>
#include <set>

#include "bitwright/formats/onnx/shapes.h"

namespace bitwright::onnx_format {
namespace {

/// 0 if the shape of the query does not tell.
int64_t head_size_of(const Graph& graph, const Node& attention) {
  if (attention.input(0) == kNone || graph.values[attention.inputs[0]].rank() != 3) return 0;
  const int64_t width = graph.values[attention.inputs[0]].shape.value()[2].size;
  const auto count = [&](std::string_view name) { return std::clamp<int64_t>(attention.get<int64_t>(name), 0, 65536); };
  const bool is_packed = attention.input(1) == kNone;
  const int64_t heads = count("num_heads") + (is_packed ? 2 * count("kv_num_heads") : 0);
  return width > 0 && heads > 0 ? width / heads : 0;
}

}  // namespace

const std::vector<FusedOp>& fused_ops() {
  using enum FusedOp::Output;
  static const std::vector<FusedOp> rows{
      {kMicrosoft, "Attention", 0, {Tokens, Typed}},
      {kMicrosoft, "BiasGelu", 0, {Same}},
      {kMicrosoft, "EmbedLayerNormalization", 2, {Tokens, Lengths, Tokens}},
      {kMicrosoft, "FastGelu", 0, {Same}},
      {kMicrosoft, "GatherBlockQuantized", 2, {Typed}},
      {kMicrosoft, "Gelu", 0, {Same}},
      {kMicrosoft, "GroupQueryAttention", 0, {Tokens, Typed, Typed, Typed}},
      {kMicrosoft, "MatMulNBits", 0, {Product}},
      {kMicrosoft, "MultiHeadAttention", 0, {Tokens, Typed, Typed, Typed}},
      {kMicrosoft, "QuickGelu", 0, {Same}},
      {kMicrosoft, "RotaryEmbedding", 0, {Same}},
      {"", "SimplifiedLayerNormalization", 1, {Same, Statistic}},
      {kMicrosoft, "SkipLayerNormalization", 0, {Same, Statistic, Statistic, Same}},
      {kMicrosoft, "SkipSimplifiedLayerNormalization", 0, {Same, Statistic, Statistic, Same}},
  };
  return rows;
}

const FusedOp* fused_op(const Node& node) {
  const auto found = std::ranges::find(fused_ops(), node.op, &FusedOp::op);
  return found != fused_ops().end() && found->domain == node.domain ? &*found : nullptr;
}

std::map<std::string, int64_t> head_sizes(const Graph& graph) {
  const Graph shaped = infer_shapes(graph, false);
  std::map<ValueId, int64_t> read;
  std::set<int64_t> all;
  for (const Node& node : shaped.nodes) {
    if (node.op != "GroupQueryAttention" && node.op != "MultiHeadAttention") continue;
    const int64_t size = head_size_of(shaped, node);
    if (size == 0) continue;
    all.insert(size);
    for (const ValueId id : node.inputs) read[id] = size;
  }
  std::map<std::string, int64_t> sizes;
  for (const ValueId id : shaped.feeds()) {
    if (read.contains(id) || all.size() == 1)
      sizes[shaped.values[id].name] = read.contains(id) ? read[id] : *all.begin();
  }
  return sizes;
}

}  // namespace bitwright::onnx_format
