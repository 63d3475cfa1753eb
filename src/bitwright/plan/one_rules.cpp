#include "bitwright/plan/one_rules.h"

#include "bitwright/base/text.h"

namespace bitwright::one {
namespace {

using Backward = Rule::Backward;
using Forward = Rule::Forward;

constexpr int64_t kFusedTanh = 4;

/// Ops whose outputs keep their own ranges, and whose constants are quantized per tensor.
constexpr std::string_view kPlainOps =
    "ABS ADD ADD_N ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_TO CAST COS CUMSUM "
    "DEPTH_TO_SPACE DIV ELU EQUAL EXP EXPAND_DIMS FILL GATHER_ND GELU GREATER GREATER_EQUAL HARD_SWISH IF "
    "L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOCAL_RESPONSE_NORMALIZATION LOG LOG_SOFTMAX MAXIMUM MEAN "
    "MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PAD POW RANK REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 RELU_0_TO_1 "
    "RELU_N1_TO_1 RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_SEQUENCE REVERSE_V2 ROPE ROUND RSQRT SELECT "
    "SELECT_V2 SHAPE SIN SLICE SPACE_TO_BATCH_ND SPACE_TO_DEPTH SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE SUB SUM TILE "
    "TOPK_V2 ZEROS_LIKE";

std::map<std::string, Rule> make_rules() {
  std::map<std::string, Rule> rules;
  const auto add = [&](std::string_view ops, const Rule& rule) {
    for (const std::string& op : split(ops, ' ')) rules[op] = rule;
  };
  add(kPlainOps, {});
  add("CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED", {.constants = {1, 2}, .layer = true, .weight_only = true});
  add("TRANSPOSE_CONV", {.constants = {0, 1, 3}, .layer = true});
  add("PRELU", {.constants = {1}, .exact = true});
  add("INSTANCE_NORM RMS_NORM", {.constants = {1, 2}, .exact = true});
  add("CONCATENATION", {.backward = Backward::Joined, .rescales = true});
  add("PACK ONE_HOT", {.backward = Backward::Joined});
  add("PADV2", {.backward = Backward::Joined, .filler = 2});
  add("RESHAPE TRANSPOSE", {.backward = Backward::Moved, .forward = Forward::Always});
  add("GATHER", {.forward = Forward::Always});
  add("SPLIT SPLIT_V STRIDED_SLICE UNPACK", {.forward = Forward::Verified});
  add("MAX_POOL_2D", {.forward = Forward::TfStyle});
  add("LOGISTIC", {.scale = OutputScale::Logistic});
  add("TANH", {.scale = OutputScale::Tanh});
  add("SOFTMAX", {.scale = OutputScale::Softmax});
  add("CEIL FLOOR FLOOR_DIV FLOOR_MOD", {.scale = OutputScale::Integer});
  add("WHILE", {.loops = true});
  return rules;
}

}  // namespace

std::optional<Rule> rule_for(const Node& node) {
  static const std::map<std::string, Rule> rules = make_rules();
  const auto found = rules.find(node.op);
  if (found == rules.end() || !node.domain.empty()) return {};
  Rule rule = found->second;
  const auto activation = node.get<int64_t>("fused_activation_function");
  if (activation != 0) rule.backward = Backward::No;
  if (activation == kFusedTanh) rule.scale = OutputScale::Tanh;
  return rule;
}

}  // namespace bitwright::one
