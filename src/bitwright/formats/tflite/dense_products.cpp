#include "bitwright/formats/tflite/dense_products.h"

#include <numeric>

#include "bitwright/base/spill.h"
#include "bitwright/formats/tflite/traits.h"
#include "bitwright/ir/builder.h"

namespace bitwright::tflite_format {
namespace {

/// A shorter sum is geometry rather than a layer, such as positions times frequencies.
constexpr int64_t kLeastDepth = 8;
/// The most that TRANSPOSE takes on every runtime.
constexpr int kMostAxes = 5;

Dims swapped(Dims dims) {
  std::swap(dims.back(), dims[dims.size() - 2]);
  return dims;
}

class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph), builder_(graph) {}

  void rewrite(NodeId id) {
    const Node node = graph_.nodes[id];
    const int side = graph_.constant(node.inputs[1]) != nullptr ? 1 : 0;
    const Value weight = graph_.values[node.inputs[side]];
    const Value input = graph_.values[node.inputs[1 - side]];
    const int rank = std::max(input.rank(), weight.rank());
    if (!weight.data || input.data || weight.dtype != DType::Float32 || input.dtype != DType::Float32 ||
        std::min(input.rank(), weight.rank()) < 2 || rank > kMostAxes ||
        graph_.values[node.outputs[0]].rank() != rank) {
      return;
    }
    // Whether an operand has the axis that is summed over before its last one.
    const auto lies_across = [&](int operand) { return is_adjoint(node, operand) == (operand == 0); };
    const Shape matrix(weight.data.shape().end() - 2, weight.data.shape().end());
    if (element_count(matrix) != weight.data.size() || matrix[lies_across(side) ? 0 : 1] < kLeastDepth) return;

    builder_.enter(node.body);
    ValueId rows = node.inputs[1 - side];
    while (graph_.values[rows].rank() < rank) rows = with_leading_axis(rows);
    if (lies_across(1 - side)) {
      const ValueId turned = turned_like(rows);
      builder_.add(transpose(rows, turned));
      rows = turned;
    }
    const Tensor data = weight.data.reshaped(matrix);
    const ValueId own = builder_.constant(weight.name, lies_across(side) ? spilled(data.transposed({1, 0})) : data);
    const ValueId result = side == 1 ? node.outputs[0] : turned_like(node.outputs[0]);
    graph_.nodes[id] = {.op = "FULLY_CONNECTED",
                        .inputs = {rows, own, kNone},
                        .outputs = {result},
                        .attributes = {{std::string(kFused), int64_t{0}}, {"keep_num_dims", int64_t{rank > 2}}},
                        .body = node.body,
                        .absorbed = {graph_.label(node)}};
    if (side == 0) builder_.add(transpose(result, node.outputs[0]));
  }

 private:
  ValueId turned_like(ValueId model) {
    const ValueId id = builder_.add_like(model, "_turned");
    graph_.values[id].shape = swapped(graph_.values[id].shape.value());
    return id;
  }

  Node transpose(ValueId from, ValueId to) {
    std::vector<int32_t> order(graph_.values[from].rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order.back(), order[order.size() - 2]);
    return {"TRANSPOSE", {from, builder_.constant("last_axes_swapped", Tensor::list(order))}, {to}};
  }

  ValueId with_leading_axis(ValueId from) {
    const ValueId to = builder_.add_like(from, "_batched");
    Dims& dims = graph_.values[to].shape.value();
    dims.insert(dims.begin(), Dim{1});
    builder_.add(Node{"EXPAND_DIMS", {from, builder_.constant("first_axis", Tensor::list<int32_t>({0}))}, {to}});
    return to;
  }

  Graph& graph_;
  Builder builder_;
};

}  // namespace

void products_as_dense_layers(Graph& graph) {
  Rewriter rewriter(graph);
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = graph.nodes[id];
    const bool whole = node.input(0) != kNone && node.input(1) != kNone && node.outputs.size() == 1;
    if (node.is("BATCH_MATMUL") && whole && node.outputs[0] != kNone) rewriter.rewrite(id);
  }
}

}  // namespace bitwright::tflite_format
