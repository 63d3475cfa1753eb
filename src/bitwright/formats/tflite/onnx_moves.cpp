// Ops that make, reshape, join, repeat and pad tensors.
#include <algorithm>
#include <numeric>
#include "bitwright/formats/tflite/onnx_rules.h"

namespace bitwright::tflite_format {
namespace {

ValueId reshape(Context& c, const Node& node) {
  ValueId shape = node.input(1);
  if (shape != kNone && (c.value(shape).rank() == 1 || !c.value(shape).shape)) {
    shape = c.int64(shape);
  } else {
    const auto sizes = node.get<Ints>("new_shape");
    // Old files write a scalar's shape as [0].
    shape = c.list(sizes == Ints{0} ? Ints{} : sizes);
  }
  const bool may_be_empty = !c.is_constant(shape) || std::ranges::count(c.integers(shape), 0) > 0;
  return c.op("Reshape", {operand(node, 0), shape}, {{"allowzero", int64_t{may_be_empty}}});
}

ValueId squeeze(Context& c, const Node& node) {
  const auto axes = node.get<Ints>("squeeze_dims");
  return c.op("Squeeze", {operand(node, 0), axes.empty() ? kNone : c.list(axes)});
}

ValueId expand_dims(Context& c, const Node& node) {
  return c.op("Unsqueeze", {operand(node, 0), c.list({c.integer(operand(node, 1))})});
}

ValueId transpose(Context& c, const Node& node) {
  Ints order = c.integers(operand(node, 1));
  Ints axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  for (int64_t& axis : order) axis += axis < 0 ? std::ssize(axes) : 0;
  if (!std::ranges::is_permutation(order, axes)) throw Refusal{"its order of axes is not a permutation"};
  return order.empty() ? operand(node, 0) : c.transposed(operand(node, 0), order);
}

Values operands(const Node& node) {
  Values all{operand(node, 0)};
  for (size_t i = 1; i < node.inputs.size(); ++i) all.push_back(operand(node, i));
  return all;
}

ValueId concatenation(Context& c, const Node& node) {
  return c.activated(node, c.op("Concat", operands(node), {{"axis", node.get<int64_t>("axis")}}));
}

ValueId pack(Context& c, const Node& node) {
  const auto axis = node.get<int64_t>("axis");
  const ValueId axes = c.list({axis});
  Values parts = operands(node);
  for (ValueId& part : parts) part = c.op("Unsqueeze", {part, axes});
  return c.op("Concat", parts, {{"axis", axis}});
}

ValueId pad(Context& c, const Node& node) {
  const ValueId filler = node.input(2) == kNone ? kNone : c.reshaped(c.dequantized(node.input(2)), {});
  return padded(c, operand(node, 0), operand(node, 1), filler);
}

ValueId mirror_pad(Context& c, const Node& node) {
  ValueId x = operand(node, 0);
  const bool repeats_edge = flag(node, "mode");
  if (!repeats_edge) return padded(c, x, operand(node, 1), kNone, "reflect");
  const Ints table = c.integers(operand(node, 1));
  for (int64_t axis = 0; axis < std::ssize(table) / 2; ++axis) {
    const auto backwards = [&](int64_t start, int64_t end) {
      return c.op("Slice", {x, c.list({start}), c.list({end}), c.list({axis}), c.list({-1})});
    };
    const int64_t before = table[2 * axis];
    const int64_t after = table[2 * axis + 1];
    Values parts{x};
    if (before > 0) parts.insert(parts.begin(), backwards(before - 1, INT64_MIN));
    if (after > 0) parts.push_back(backwards(-1, -1 - after));
    if (parts.size() > 1) x = c.op("Concat", parts, {{"axis", axis}});
  }
  return x;
}

ValueId shape(Context& c, const Node& node) { return c.op("Shape", {operand(node, 0)}); }
ValueId rank(Context& c, const Node& node) { return c.op("Size", {shape(c, node)}); }
ValueId tile(Context& c, const Node& node) { return c.op("Tile", {operand(node, 0), c.int64(operand(node, 1))}); }
ValueId fill(Context& c, const Node& node) { return c.op("Expand", {operand(node, 1), c.int64(operand(node, 0))}); }
ValueId zeros_like(Context& c, const Node& node) {
  return c.op("Expand", {c.number(0, node.outputs[0]), shape(c, node)});
}
ValueId range(Context& c, const Node& node) {
  return c.op("Range", {operand(node, 0), operand(node, 1), operand(node, 2)});
}

ValueId broadcast_to(Context& c, const Node& node) {
  return c.op("Expand", {operand(node, 0), c.int64(operand(node, 1))});
}

ValueId broadcast_args(Context& c, const Node& node) {
  const ValueId first = c.op("Expand", {c.constant(Tensor::scalar<uint8_t>(0)), c.int64(operand(node, 0))});
  return c.op("Shape", {c.op("Expand", {first, c.int64(operand(node, 1))})});
}

/// Not ONNX's OneHot, in which a negative index counts from the end.
ValueId one_hot(Context& c, const Node& node) {
  const auto axis = node.get<int64_t>("axis");
  const ValueId indices = c.op("Unsqueeze", {c.int64(operand(node, 0)), c.list({axis})});
  const ValueId depth = c.reshaped(c.int64(operand(node, 1)), {});
  ValueId classes = c.op("Range", {c.number(0, depth), depth, c.number(1, depth)});
  if (axis != -1) {
    Ints along(c.rank(node.outputs[0]), 1);
    along[c.axis(node.outputs[0], axis)] = -1;
    classes = c.reshaped(classes, along);
  }
  return c.op("Where", {c.op("Equal", {indices, classes}), operand(node, 2), operand(node, 3)});
}

}  // namespace

ValueId padded(Context& c, ValueId x, ValueId table, ValueId filler, const std::string& mode) {
  return c.op("Pad", {x, c.reshaped(c.transposed(c.int64(table), {1, 0}), {-1}), filler}, {{"mode", mode}});
}

Rules move_rules() {
  return {
      {"BROADCAST_ARGS", broadcast_args},
      {"BROADCAST_TO", broadcast_to},
      {"CONCATENATION", concatenation},
      {"EXPAND_DIMS", expand_dims},
      {"FILL", fill},
      {"MIRROR_PAD", mirror_pad},
      {"ONE_HOT", one_hot},
      {"PACK", pack},
      {"PAD", pad},
      {"PADV2", pad},
      {"RANGE", range},
      {"RANK", rank},
      {"RESHAPE", reshape},
      {"SHAPE", shape},
      {"SQUEEZE", squeeze},
      {"TILE", tile},
      {"TRANSPOSE", transpose},
      {"ZEROS_LIKE", zeros_like},
  };
}

}  // namespace bitwright::tflite_format
