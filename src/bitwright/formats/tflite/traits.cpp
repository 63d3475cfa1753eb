#include "bitwright/formats/tflite/traits.h"

#include <array>

#include "bitwright/formats/tflite/lookups.h"
#include "bitwright/ir/traits_table.h"

namespace bitwright::tflite_format {
namespace {

const TraitsTable& table() {
  using enum OpKind;
  static const TraitsTable rows{
      {Layer, "DWB", {"CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"}},
      {Layer, "-WDB", {"TRANSPOSE_CONV"}},
      {Layer, "DW", {"BATCH_MATMUL"}},
      // Input; four input and four recurrent weights; peepholes; four biases; projection; the two states; norms.
      {Recurrent, "DWWWWWWWW---BBBB--HC-", {"UNIDIRECTIONAL_SEQUENCE_LSTM"}},
      {Clamp, "D", {"RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"}},
      {Move, "D", {"CONCATENATION", "PACK"}},
      {Move,
       "D-",
       {"BATCH_TO_SPACE_ND",
        "BROADCAST_TO",
        "DEPTH_TO_SPACE",
        "EXPAND_DIMS",
        "GATHER",
        "GATHER_ND",
        "MAX_POOL_2D",
        "MIRROR_PAD",
        "PAD",
        "REDUCE_MAX",
        "REDUCE_MIN",
        "RESHAPE",
        "RESIZE_NEAREST_NEIGHBOR",
        "REVERSE_V2",
        "SLICE",
        "SPACE_TO_BATCH_ND",
        "SPACE_TO_DEPTH",
        "SPLIT_V",
        "SQUEEZE",
        "STRIDED_SLICE",
        "TILE",
        "TRANSPOSE",
        "UNPACK"}},
      {Move, "-D", {"EMBEDDING_LOOKUP", "FILL", "SELECT", "SELECT_V2", "SPLIT"}},
      {Move, "D-D", {"PADV2"}},
      {Move, "DD-", {"DYNAMIC_UPDATE_SLICE"}},
      {Other,
       "D",
       {"ADD",
        "ADD_N",
        "DIV",
        "EQUAL",
        "FLOOR_DIV",
        "FLOOR_MOD",
        "GREATER",
        "GREATER_EQUAL",
        "INSTANCE_NORM",
        "LESS",
        "LESS_EQUAL",
        "MAXIMUM",
        "MINIMUM",
        "MUL",
        "NOT_EQUAL",
        "POW",
        "PRELU",
        "RMS_NORM",
        "SQUARED_DIFFERENCE",
        "SUB"}},
      {Other, "--DD", {"ONE_HOT"}},
      {Other, "S", {"RANK", "SHAPE"}},
  };
  return rows;
}

struct Activation {
  std::string_view op;
  Range clamp;
};

// The first four are in the order of the schema's ActivationFunctionType.
constexpr std::array<Activation, 5> kActivations{{
    {"", {-Range::kInfinity, Range::kInfinity}},
    {"RELU", {0, Range::kInfinity}},
    {"RELU_N1_TO_1", {-1, 1}},
    {"RELU6", {0, 6}},
    {"RELU_0_TO_1", {0, 1}},
}};
constexpr int64_t kFusable = 4;

Window window_of(const Node& node, const Shape& weight, const Traits& traits) {
  const Window window{
      .channels = traits.input_channels,
      .groups = traits.groups,
      .kernel = {weight[1], weight[2]},
      .strides = {node.get<int64_t>("stride_h"), node.get<int64_t>("stride_w")},
      .dilations = {node.get<int64_t>("dilation_h_factor", 1), node.get<int64_t>("dilation_w_factor", 1)},
      .pads = Shape(4),
      .same_padding = node.get<int64_t>("padding") == 0,
      .transposed = node.is("TRANSPOSE_CONV")};
  return window.valid() ? window : Window{};
}

void describe_layer(const Graph& graph, const Node& node, Traits& traits) {
  const Tensor* weight = graph.constant(node.input(1));
  const bool is_product = node.is("FULLY_CONNECTED") || node.is("BATCH_MATMUL");
  if (weight == nullptr || weight->rank() != (is_product ? 2 : 4) || weight->size() == 0) {
    traits.kind = OpKind::Other;
    std::ranges::replace_if(traits.roles, [](Role role) { return role != Role::Other; }, Role::Data);
    if (!node.is("BATCH_MATMUL")) traits.obstacle = "its weights are computed at run time";
    return;
  }
  const Shape& shape = weight->shape();
  traits.weight_order = is_product ? std::vector{0, 1} : std::vector{0, 1, 2, 3};
  if (node.is("DEPTHWISE_CONV_2D")) traits.weight_order = {3, 1, 2, 0};
  if (node.is("BATCH_MATMUL") && !is_adjoint(node, 1)) traits.weight_order = {1, 0};
  traits.weight_axis = traits.weight_order.front();
  traits.output_channels = shape[traits.weight_axis];

  // A convolution's groups show only in how many channels its input has.
  const int64_t depth = shape[traits.weight_order.back()];
  const ValueId input = node.input(traits.find(Role::Data));
  const Shape seen = input != kNone ? sizes_of(graph.values[input].shape.value_or(Dims{})) : Shape{};
  if (!is_product && seen.size() == 4) traits.groups = std::max<int64_t>(seen[3] / depth, 1);
  traits.input_channels = depth * traits.groups;
  if (!is_product) traits.window = window_of(node, shape, traits);
  if (is_product && !is_adjoint(node, 0)) traits.window.channels = depth;
  if (node.get<int64_t>("weights_format") != 0) traits.obstacle = "its weights are stored shuffled";
  require_plain_bias(graph, node, traits);
}

void describe_lstm(const Graph& graph, const Node& node, Traits& traits) {
  constexpr int kFirstBias = 12;
  constexpr int kHiddenIntermediate = 5;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Role role = traits.roles[i];
    if (node.inputs[i] == kNone) continue;
    if (role == Role::Other) traits.obstacle = "it has peepholes, a projection or layer normalisation";
    if ((role == Role::Weight || role == Role::Bias) && graph.constant(node.inputs[i]) == nullptr) {
      traits.obstacle = "its weights are computed at run time";
    }
  }
  for (int gate = 0; gate < 4; ++gate) traits.bias_weights[kFirstBias + gate] = 1 + gate;
  traits.hidden_output = kHiddenIntermediate;
}

}  // namespace

Traits traits(const Graph& graph, const Node& node) {
  Traits result = table().look_up(node);
  if (result.kind == OpKind::Recurrent) {
    describe_lstm(graph, node, result);
    return result;
  }
  if (result.kind == OpKind::Layer) describe_layer(graph, node, result);
  result.adds = node.is("ADD");
  result.multiplies = node.is("MUL");
  result.averages = node.is("AVERAGE_POOL_2D") || node.is("MEAN");
  result.reshapes = node.is("RESHAPE") || node.is("SQUEEZE") || node.is("EXPAND_DIMS");
  result.table_slot = table_slot(graph, node);
  if (node.is("RMS_NORM")) result.gain_slot = 1;
  if (result.kind == OpKind::Clamp) result.clamp = std::ranges::find(kActivations, node.op, &Activation::op)->clamp;
  if (const auto fused = node.get<int64_t>(kFused); fused < 0 || fused >= kFusable) {
    result.obstacle = "its fused activation is not a clamp";
  } else if (fused > 0) {
    result.clamp = kActivations.at(fused).clamp;
  }
  return result;
}

bool is_quantized(const Graph& graph, const Node& node) {
  const auto holds_codes = [&](ValueId id) { return id != kNone && graph.values[id].encoding.has_value(); };
  return std::ranges::any_of(node.inputs, holds_codes) || std::ranges::any_of(node.outputs, holds_codes);
}

bool is_adjoint(const Node& node, int input) {
  // Circle has its own names for the options.
  return node.get<int64_t>(input == 0 ? "adj_x" : "adj_y") != 0 ||
         node.get<int64_t>(input == 0 ? "adjoint_lhs" : "adjoint_rhs") != 0;
}

int64_t activation_code(const Node& node) {
  const auto code = std::ranges::find(kActivations, node.op, &Activation::op) - kActivations.begin();
  return node.domain.empty() && code < kFusable ? code : 0;
}

}  // namespace bitwright::tflite_format
