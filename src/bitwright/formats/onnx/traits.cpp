#include "bitwright/formats/onnx/traits.h"

#include <array>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/ir/traits_table.h"

namespace bitwright::onnx_format {
namespace {

const TraitsTable& table() {
  using enum OpKind;
  static const TraitsTable rows{
      {Layer, "DWB", {"Conv", "ConvTranspose", "Gemm"}},
      {Layer, "DW", {"MatMul"}},
      {Recurrent, "DWW-", {"GRU", "LSTM", "RNN"}},
      {Clamp, "D-", {"Relu", "Clip"}},
      {Move, "D", {"Concat"}},
      {Move,
       "D-",
       {"DepthToSpace", "Expand", "Flatten", "Gather", "GlobalMaxPool", "Identity", "MaxPool", "ReduceMax", "ReduceMin",
        "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}},
      {Move, "-D", {"Where"}},
      {Other, "D", {"Add", "Div", "Max", "Min", "Mul", "PRelu", "Sub", "Sum"}},
      {Other, "S", {"Shape", "Size"}},
  };
  return rows;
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
  const Shape ones(weight.size() - 2, 1);
  const Window window{.channels = traits.input_channels,
                      .groups = traits.groups,
                      .channels_last = false,
                      .kernel = {weight.begin() + 2, weight.end()},
                      .strides = node.get("strides", ones),
                      .dilations = node.get("dilations", ones),
                      .pads = node.get("pads", Shape(2 * ones.size())),
                      .same_padding = node.get<std::string>("auto_pad").starts_with("SAME"),
                      .transposed = node.op == "ConvTranspose"};
  if (window.valid()) traits.window = window;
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
  if (node.get<int64_t>("transA") == 0) traits.window.channels = traits.input_channels;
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
  require_plain_bias(graph, node, traits);
}

/// Both weights are [directions, gates, inputs].
void describe_recurrent(const Graph& graph, const Node& node, Traits& traits) {
  traits.weight_axis = 1;
  for (const int i : {1, 2}) {
    const Tensor* weight = graph.constant(node.input(i));
    if (weight != nullptr && weight->rank() == 3 && weight->size() > 0) continue;
    traits = {.roles = traits.roles, .obstacle = "its weights are computed at run time"};
    std::ranges::replace(traits.roles, Role::Weight, Role::Data);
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

void describe_norm(const Node& node, Traits& traits) {
  if (node.is("LayerNormalization") || node.is("RMSNormalization") || node.is("SimplifiedLayerNormalization")) {
    traits.gain_slot = 1;
  }
  if (node.domain == kMicrosoft && matches_glob("Skip*LayerNormalization", node.op)) traits.gain_slot = 2;
  if (node.op == "LayerNormalization" || node.op == "SkipLayerNormalization") traits.offset_slot = traits.gain_slot + 1;
}

}  // namespace

Traits traits(const Graph& graph, const Node& node) {
  Traits result = table().look_up(node);
  if (result.kind == OpKind::Layer) describe_layer(graph, node, result);
  if (result.kind == OpKind::Recurrent) describe_recurrent(graph, node, result);
  if (result.kind == OpKind::Clamp) describe_clamp(graph, node, result);
  result.adds = node.is("Add");
  result.averages = node.is("AveragePool") || node.is("GlobalAveragePool") || node.is("ReduceMean");
  result.multiplies = node.is("Mul");
  result.reshapes = node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze");
  if (node.is("Gather") && node.get<int64_t>("axis") == 0 && is_table(graph, node.input(0))) result.table_slot = 0;
  describe_norm(node, result);
  if (node.is("MaxPool") && node.outputs.size() > 1) result.obstacle = "it also returns indices";
  if (node.is("AveragePool") && node.find<Shape>("dilations") != nullptr) result.obstacle = "it is dilated";
  if (node.is("Resize") && node.get<std::string>("mode") == "cubic") result.obstacle = "cubic interpolation overshoots";
  return result;
}

bool is_quantized(const Graph& /*graph*/, const Node& node) {
  return std::ranges::any_of(std::array{"*uantize*", "QLinear*", "*Integer*", "QGemm", "QAttention", "MatMulNBits"},
                             [&](const char* glob) { return matches_glob(glob, node.op); });
}

}  // namespace bitwright::onnx_format
