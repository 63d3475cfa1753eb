#include "bitwright/formats/onnx/traits.h"

#include <array>
#include <unordered_map>

#include "bitwright/base/text.h"

namespace bitwright::onnx_format {
namespace {

struct Row {
  OpKind kind;
  /// A letter per input: Data, Weight, Bias, Shape only, or '-' for other. The last one repeats.
  std::string_view roles;
};

const std::unordered_map<std::string_view, Row>& rows() {
  using enum OpKind;
  static const std::unordered_map<std::string_view, Row> table{
      {"Conv", {Layer, "DWB"}},      {"ConvTranspose", {Layer, "DWB"}},
      {"Gemm", {Layer, "DWB"}},      {"MatMul", {Layer, "DW"}},

      {"Relu", {Clamp, "D"}},        {"Clip", {Clamp, "D-"}},

      {"Concat", {Move, "D"}},       {"DepthToSpace", {Move, "D"}},
      {"Expand", {Move, "D-"}},      {"Flatten", {Move, "D"}},
      {"Gather", {Move, "D-"}},      {"GlobalMaxPool", {Move, "D"}},
      {"Identity", {Move, "D"}},     {"MaxPool", {Move, "D"}},
      {"ReduceMax", {Move, "D-"}},   {"ReduceMin", {Move, "D-"}},
      {"Reshape", {Move, "D-"}},     {"Slice", {Move, "D-"}},
      {"SpaceToDepth", {Move, "D"}}, {"Split", {Move, "D-"}},
      {"Squeeze", {Move, "D-"}},     {"Tile", {Move, "D-"}},
      {"Transpose", {Move, "D"}},    {"Unsqueeze", {Move, "D-"}},
      {"Where", {Move, "-D"}},

      {"Add", {Other, "D"}},         {"Div", {Other, "D"}},
      {"Max", {Other, "D"}},         {"Min", {Other, "D"}},
      {"Mul", {Other, "D"}},         {"PRelu", {Other, "D"}},
      {"Sub", {Other, "D"}},         {"Sum", {Other, "D"}},

      {"Shape", {Other, "S"}},       {"Size", {Other, "S"}},
  };
  return table;
}

Role role_of(char letter) {
  constexpr std::string_view kLetters = "-DWBS";  // in the order of Role
  return static_cast<Role>(kLetters.find(letter));
}

void describe_convolution(const Node& node, const Shape& weight, Traits& traits) {
  traits.groups = std::max<int64_t>(node.get<int64_t>("group", 1), 1);
  traits.input_channels = weight[1] * traits.groups;
  traits.output_channels = weight[0];
  traits.weight_axis = 0;
  if (node.op == "ConvTranspose") {
    std::swap(traits.input_channels, traits.output_channels);
    traits.weight_axis = traits.groups == 1 ? 1 : -1;
  }
  if (traits.weight_axis < 0) return;
  traits.weight_order = {traits.weight_axis};
  for (int axis = 2; axis < std::ssize(weight); ++axis) traits.weight_order.push_back(axis);
  traits.weight_order.push_back(1 - traits.weight_axis);
}

void describe_product(const Node& node, const Shape& weight, Traits& traits) {
  const int last = static_cast<int>(weight.size()) - 1;
  const bool transposed = node.get<int64_t>("transB") != 0;
  traits.input_channels = weight[transposed ? last : last - 1];
  traits.output_channels = weight[transposed ? last - 1 : last];
  // Runtimes take one scale for a stack of matrices.
  if (last == 1) {
    traits.weight_axis = transposed ? 0 : 1;
    traits.weight_order = {traits.weight_axis, 1 - traits.weight_axis};
  }
  if (node.get("alpha", 1.0F) != 1 || node.get("beta", 1.0F) != 1) traits.obstacle = "its alpha or beta is not 1";
}

void describe_layer(const Graph& graph, const Node& node, Traits& traits) {
  const Tensor* weight = graph.constant(node.input(1));
  if (weight == nullptr || weight->rank() < 2 || weight->size() == 0) {
    traits.kind = OpKind::Other;
    std::ranges::fill(traits.roles, Role::Data);
    if (node.op != "MatMul") traits.obstacle = "its weights are computed at run time";
    return;
  }
  if (node.op.starts_with("Conv")) {
    describe_convolution(node, weight->shape(), traits);
  } else {
    describe_product(node, weight->shape(), traits);
  }
  const Tensor* bias = graph.constant(node.input(2));
  if (node.input(2) != kNone && (bias == nullptr || bias->shape() != Shape{traits.output_channels})) {
    traits.obstacle = "its bias is not one constant per channel";
  }
}

void describe_clamp(const Graph& graph, const Node& node, Traits& traits) {
  if (node.op == "Relu") {
    traits.clamp.min = 0;
    return;
  }
  for (const auto& [index, limit] : {std::pair{1, &traits.clamp.min}, std::pair{2, &traits.clamp.max}}) {
    const Tensor* given = graph.constant(node.input(index));
    if (given != nullptr && given->size() == 1) {
      *limit = given->to_vector<float>()[0];
    } else if (node.input(index) != kNone) {
      traits.kind = OpKind::Other;
    }
  }
}

}  // namespace

Traits traits(const Graph& graph, const Node& node) {
  const auto found = node.domain.empty() ? rows().find(node.op) : rows().end();
  const Row row = found != rows().end() ? found->second : Row{OpKind::Other, "D-"};
  Traits result{.kind = row.kind};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    result.roles.push_back(role_of(row.roles[std::min(i, row.roles.size() - 1)]));
  }
  if (row.kind == OpKind::Layer) describe_layer(graph, node, result);
  if (row.kind == OpKind::Clamp) describe_clamp(graph, node, result);
  if (node.is("MaxPool") && node.outputs.size() > 1) result.obstacle = "it also returns indices";
  if (node.is("Resize") && node.get<std::string>("mode") == "cubic") result.obstacle = "cubic interpolation overshoots";
  return result;
}

bool is_quantized(const Graph& /*graph*/, const Node& node) {
  return std::ranges::any_of(std::array{"*uantize*", "QLinear*", "*Integer*", "QGemm", "QAttention", "MatMulNBits"},
                             [&](const char* glob) { return matches_glob(glob, node.op); });
}

}  // namespace bitwright::onnx_format
