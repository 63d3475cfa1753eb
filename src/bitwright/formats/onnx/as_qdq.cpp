#include "bitwright/formats/onnx/as_qdq.h"

#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

/// Where an op has its inputs. Codes are followed by their scale and zero point.
struct Form {
  std::string op;
  std::vector<size_t> operands;
  size_t output_scale = 0;
  std::optional<size_t> bias;
};

std::optional<Form> form_of(const Node& node) {
  static const std::map<std::string, Form> forms{{"QLinearConv", {"Conv", {0, 3}, 6, 8}},
                                                 {"QGemm", {"Gemm", {0, 3}, 7, 6}},
                                                 {"QLinearMatMul", {"MatMul", {0, 3}, 6}},
                                                 {"QLinearAdd", {"Add", {0, 3}, 6}},
                                                 {"QLinearMul", {"Mul", {0, 3}, 6}},
                                                 {"QLinearWhere", {"Where", {1, 4}, 7}},
                                                 {"QLinearConcat", {"Concat", {}, 0}},
                                                 {"QLinearAveragePool", {"AveragePool", {0}, 3}},
                                                 {"QLinearGlobalAveragePool", {"GlobalAveragePool", {0}, 3}},
                                                 {"QLinearLeakyRelu", {"LeakyRelu", {0}, 3}},
                                                 {"QLinearSigmoid", {"Sigmoid", {0}, 3}},
                                                 {"QLinearSoftmax", {"Softmax", {0}, 3}}};
  const auto found = forms.find(node.op);
  if (found == forms.end() || node.outputs.size() != 1 || node.get<int64_t>("channels_last") != 0) return {};
  Form form = found->second;
  for (size_t i = 2; form.op == "Concat" && i < node.inputs.size(); i += 3) form.operands.push_back(i);
  const auto lacks = [&](size_t i) { return node.input(i) == kNone || node.input(i + 1) == kNone; };
  if (node.outputs[0] == kNone || std::ranges::any_of(form.operands, lacks)) return {};
  return form;
}

/// An int32 bias counts steps of the input's scale times the weight's.
ValueId real_bias(Builder& builder, const Node& node, ValueId bias) {
  const ValueId steps = builder.op("Cast", {bias}, {{"to", int64_t{onnx_type(DType::Float32)}}});
  return builder.op("Mul", {steps, builder.op("Mul", {node.input(1), node.input(4)})});
}

void spell(Builder& builder, const Node& node, const Form& form) {
  builder.enter(node.body);
  Node real{.op = form.op, .attributes = node.attributes, .name = builder.graph().label(node).name};
  real.erase("channels_last");
  real.erase("opset");
  if (form.op == "Where") real.inputs.push_back(node.inputs[0]);
  const int64_t axis = form.op == "Conv" || node.get<int64_t>("transB") != 0 ? 0 : -1;
  for (const size_t i : form.operands) {
    real.inputs.push_back(
        builder.op("DequantizeLinear", {node.input(i), node.input(i + 1), node.input(i + 2)}, {{"axis", axis}}));
  }
  if (form.bias && node.input(*form.bias) != kNone) {
    real.inputs.push_back(real_bias(builder, node, node.inputs[*form.bias]));
  }
  real.outputs = node.outputs;
  if (const ValueId scale = node.input(form.output_scale); scale != kNone) {
    real.outputs = {builder.add(Value{real.name + "_real", DType::Float32})};
    builder.add(Node{"QuantizeLinear", {real.outputs[0], scale, node.input(form.output_scale + 1)}, node.outputs});
  }
  builder.add(std::move(real));
}

}  // namespace

Graph as_qdq(Graph stored) {
  Builder builder(stored);
  const NodeId count = stored.node_count();
  for (NodeId id = 0; id < count; ++id) {
    if (const auto form = form_of(stored.nodes[id])) spell(builder, std::exchange(stored.nodes[id], Node{}), *form);
  }
  return sorted(std::move(stored));
}

}  // namespace bitwright::onnx_format
