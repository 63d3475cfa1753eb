#include "bitwright/base/spill.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

Tensor times(const Tensor& tensor, float factor) {
  std::vector<float> values = tensor.to_vector<float>();
  for (float& value : values) value *= factor;
  set_aside(tensor);
  return spilled({tensor.shape(), std::move(values)});
}

/// The bias as [columns], or as it is if its rows differ or the columns are not known.
Tensor as_row(const Tensor& bias, int64_t columns) {
  if (columns < 0) return bias;
  if (bias.size() == 1) return Tensor::list(std::vector(columns, bias.values<float>()[0]));
  return bias.shape() == Shape{1, columns} ? bias.reshaped({columns}) : bias;
}

void fold_alpha(Builder& builder, const Uses& uses, NodeId id) {
  Node& gemm = builder.graph().nodes[id];
  const Tensor* weight = builder.graph().float_constant(gemm.input(1));
  const float alpha = gemm.get("alpha", 1.0F);
  if (weight == nullptr || alpha == 1) return;
  set_constant_input(builder, uses, {id, 1}, times(*weight, alpha));
  gemm.erase("alpha");
}

void simplify_bias(Builder& builder, const Uses& uses, NodeId id) {
  const Graph& graph = builder.graph();
  Node& gemm = builder.graph().nodes[id];
  const float beta = gemm.get("beta", 1.0F);
  const Tensor* bias = graph.float_constant(gemm.input(2));
  if (bias == nullptr && gemm.input(2) != kNone) return;
  if (beta != 1) gemm.erase("beta");
  if (bias == nullptr) return;

  const Value& weight = graph.values[gemm.inputs[1]];
  const int64_t columns = weight.rank() == 2 ? (*weight.shape)[gemm.get<int64_t>("transB") != 0 ? 0 : 1].size : -1;
  const Tensor row = as_row(*bias, columns);
  if (beta != 1 || row.shape() != bias->shape()) set_constant_input(builder, uses, {id, 2}, times(row, beta));
}

}  // namespace

Graph simplify_gemms(Graph graph) {
  const Uses uses(graph);
  Builder builder(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!graph.nodes[id].is("Gemm") || graph.nodes[id].input(1) == kNone) continue;
    fold_alpha(builder, uses, id);
    simplify_bias(builder, uses, id);
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
