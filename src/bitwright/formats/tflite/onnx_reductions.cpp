// Reductions, and the normalisations that are built on them.
#include <set>
#include "bitwright/formats/tflite/onnx_rules.h"

namespace bitwright::tflite_format {
namespace {

/// The axes of a reduction, which TFLite lets repeat.
ValueId axes_of(Context& c, const Node& node) {
  const ValueId given = operand(node, 1);
  if (!c.is_constant(given)) return c.reshaped(c.int64(given), {-1});
  const ValueId x = operand(node, 0);
  std::set<int64_t> axes;
  for (const int64_t axis : c.integers(given)) {
    if (c.value(x).rank() != 0) axes.insert(axis < 0 && c.value(x).shape ? c.axis(x, axis) : axis);
  }
  return c.list({axes.begin(), axes.end()});
}

Rule reduction(const char* op) {
  return [op](Context& c, const Node& node) {
    ValueId x = operand(node, 0);
    const ValueId axes = axes_of(c, node);
    if (c.is_constant(axes) && c.integers(axes).empty()) return x;
    if (c.type(x) == DType::Bool) x = c.cast(x, DType::Int32);
    return c.op(
        op, {x, axes},
        {{"keepdims", node.get<int64_t>("keep_dims")}, {"noop_with_empty_axes", int64_t{!c.is_constant(axes)}}});
  };
}

Rule index_of(const char* op) {
  return [op](Context& c, const Node& node) {
    return c.op(op, {operand(node, 0)}, {{"axis", c.integer(operand(node, 1))}, {"keepdims", int64_t{0}}});
  };
}

ValueId top_k(Context& c, const Node& node) {
  if (node.outputs.size() != 2) throw Refusal{"it does not have two outputs"};
  const ValueId k = c.reshaped(c.int64(operand(node, 1)), {-1});
  const ValueId indices = c.builder().add(Value{.name = "indices", .dtype = DType::Int64});
  c.builder().add(Node{"TopK", {operand(node, 0), k}, {node.outputs[0], indices}});
  c.assign(node.outputs[1], indices);
  return kNone;
}

ValueId cumsum(Context& c, const Node& node) {
  return c.op("CumSum", {operand(node, 0), c.reshaped(operand(node, 1), {})},
              {{"exclusive", node.get<int64_t>("exclusive")}, {"reverse", node.get<int64_t>("reverse")}});
}

ValueId softmax(Context& c, const Node& node) {
  const ValueId x = operand(node, 0);
  const auto beta = node.get<float>("beta");
  return c.op("Softmax", {beta == 1 ? x : c.op("Mul", {x, c.number(beta, x)})});
}

ValueId log_softmax(Context& c, const Node& node) { return c.op("LogSoftmax", {operand(node, 0)}); }

ValueId l2_normalization(Context& c, const Node& node) {
  constexpr double kLeastNorm = 1e-6;
  const ValueId x = operand(node, 0);
  const ValueId norm = c.op("Max", {c.op("ReduceL2", {x, c.list({-1})}), c.number(kLeastNorm, x)});
  return c.activated(node, c.op("Div", {x, norm}));
}

/// ONNX divides alpha by the size of the window.
ValueId local_response_normalization(Context& c, const Node& node) {
  const int64_t size = 2 * node.get<int64_t>("radius") + 1;
  const Attributes attributes{{"size", size},
                              {"alpha", node.get<float>("alpha") * static_cast<float>(size)},
                              {"beta", node.get<float>("beta")},
                              {"bias", node.get<float>("bias")}};
  return c.channels_last(c.op("LRN", {c.channels_first(operand(node, 0))}, attributes));
}

ValueId rms_norm(Context& c, const Node& node) {
  const ValueId x = operand(node, 0);
  const ValueId mean = c.op("ReduceMean", {c.op("Mul", {x, x}), c.list({-1})});
  const ValueId rms = c.op("Sqrt", {c.op("Add", {mean, c.number(node.get<float>("epsilon"), x)})});
  const ValueId y = c.op("Mul", {c.op("Div", {x, rms}), operand(node, 1)});
  // Early files also have a beta.
  return node.input(2) == kNone ? y : c.op("Add", {y, node.input(2)});
}

/// Circle has the channels last in four axes, and in the middle of three.
ValueId instance_norm(Context& c, const Node& node) {
  const ValueId x = operand(node, 0);
  const bool is_image = c.rank(x) != 3;
  const ValueId channels = c.extent(x, is_image ? 3 : 1);
  const auto per_channel = [&](ValueId id) { return c.op("Expand", {c.reshaped(id, {-1}), channels}); };
  const Values inputs{is_image ? c.channels_first(x) : x, per_channel(operand(node, 1)), per_channel(operand(node, 2))};
  const ValueId y = c.activated(node, c.op("InstanceNormalization", inputs, {{"epsilon", node.get<float>("epsilon")}}));
  return is_image ? c.channels_last(y) : y;
}

}  // namespace

Rules reduction_rules() {
  return {
      {"ARG_MAX", index_of("ArgMax")},
      {"ARG_MIN", index_of("ArgMin")},
      {"CUMSUM", cumsum},
      {"INSTANCE_NORM", instance_norm},
      {"L2_NORMALIZATION", l2_normalization},
      {"LOCAL_RESPONSE_NORMALIZATION", local_response_normalization},
      {"LOG_SOFTMAX", log_softmax},
      {"MEAN", reduction("ReduceMean")},
      {"REDUCE_ALL", reduction("ReduceMin")},
      {"REDUCE_ANY", reduction("ReduceMax")},
      {"REDUCE_MAX", reduction("ReduceMax")},
      {"REDUCE_MIN", reduction("ReduceMin")},
      {"REDUCE_PROD", reduction("ReduceProd")},
      {"RMS_NORM", rms_norm},
      {"SOFTMAX", softmax},
      {"SUM", reduction("ReduceSum")},
      {"TOPK_V2", top_k},
  };
}

}  // namespace bitwright::tflite_format
