// Ops that pick or replace parts of a tensor.
#include <algorithm>
#include <numeric>
#include "bitwright/formats/tflite/onnx_rules.h"

namespace bitwright::tflite_format {
namespace {

ValueId picked(Context& c, ValueId x, ValueId indices, int64_t axis) {
  return c.op("Gather", {x, indices}, {{"axis", axis}});
}

ValueId slice(Context& c, const Node& node) {
  const ValueId starts = c.int64(operand(node, 1));
  const ValueId sizes = c.int64(operand(node, 2));
  if (!c.is_constant(starts) || !c.is_constant(sizes)) {
    const ValueId is_open = c.op("Less", {sizes, c.list({0})});
    const ValueId ends = c.op("Where", {is_open, c.list({INT64_MAX}), c.op("Add", {starts, sizes})});
    return c.op("Slice", {operand(node, 0), starts, ends});
  }
  Ints ends = c.integers(sizes);
  for (int i = 0; i < std::ssize(ends); ++i)
    ends[i] = ends[i] < 0 ? INT64_MAX : ends[i] + c.integer(c.entry(starts, i));
  return c.op("Slice", {operand(node, 0), starts, c.list(ends)});
}

/// A STRIDED_SLICE with its masks resolved: a Slice, a Gather for each dropped axis, and an Unsqueeze.
struct Subscript {
  Values starts;
  Values ends;
  Ints axes;
  Ints steps;
  std::vector<std::pair<int64_t, ValueId>> dropped;  ///< An axis and its index; the last axis comes first.
  Ints added;
};

Subscript subscript_of(Context& c, const Node& node) {
  const Ints strides = c.integers(operand(node, 3));
  const int count = static_cast<int>(strides.size());
  if (count > 31) throw Refusal{"it has more entries than its masks have bits"};
  const auto has = [&](std::string_view mask, int i) { return ((node.get<int64_t>(mask) >> i) & 1) != 0; };
  Subscript result;
  int64_t axis = 0;
  for (int i = 0; i < count; ++i) {
    if (has("ellipsis_mask", i)) {
      axis = c.rank(operand(node, 0));
      for (int later = i + 1; later < count; ++later) axis -= has("new_axis_mask", later) ? 0 : 1;
      continue;
    }
    if (has("new_axis_mask", i)) {
      result.added.push_back(axis - std::ssize(result.dropped) + std::ssize(result.added));
      continue;
    }
    const bool forwards = strides[i] > 0;
    const ValueId start = has("begin_mask", i) ? c.list({forwards ? 0 : -1}) : c.entry(operand(node, 1), i);
    if (has("shrink_axis_mask", i)) {
      result.dropped.emplace(result.dropped.begin(), axis++, c.reshaped(start, {}));
      continue;
    }
    ValueId end = has("end_mask", i) ? c.list({forwards ? INT64_MAX : INT64_MIN}) : c.entry(operand(node, 2), i);
    if (flag(node, "offset") && !has("end_mask", i)) end = c.op("Add", {start, end});
    result.starts.push_back(start);
    result.ends.push_back(end);
    result.axes.push_back(axis++);
    result.steps.push_back(strides[i]);
  }
  return result;
}

ValueId strided_slice(Context& c, const Node& node) {
  const Subscript subscript = subscript_of(c, node);
  ValueId x = operand(node, 0);
  if (!subscript.axes.empty()) {
    x = c.op("Slice", {x, c.joined(subscript.starts), c.joined(subscript.ends), c.list(subscript.axes),
                       c.list(subscript.steps)});
  }
  for (const auto& [axis, index] : subscript.dropped) x = picked(c, x, index, axis);
  return subscript.added.empty() ? x : c.op("Unsqueeze", {x, c.list(subscript.added)});
}

ValueId reverse(Context& c, const Node& node) {
  const Ints axes = c.integers(operand(node, 1));
  if (axes.empty()) return operand(node, 0);
  const ValueId minus_ones = c.list(Ints(axes.size(), -1));
  return c.op("Slice", {operand(node, 0), minus_ones, c.list(Ints(axes.size(), INT64_MIN)), c.list(axes), minus_ones});
}

ValueId split_op(Context& c, const Node& node) {
  const Attributes attributes{{"axis", c.integer(operand(node, 0))}, {"num_outputs", std::ssize(node.outputs)}};
  c.builder().add(Node{"Split", {operand(node, 1)}, node.outputs, attributes});
  return kNone;
}

ValueId split_v(Context& c, const Node& node) {
  const ValueId x = operand(node, 0);
  const int64_t axis = c.integer(operand(node, 2));
  ValueId sizes = c.int64(operand(node, 1));
  // One size may be -1 for the rest, which is then the whole, less the sum of all, less 1.
  if (c.is_constant(sizes) && c.size(x, axis) >= 0) {
    Ints known = c.integers(sizes);
    std::ranges::replace(known, -1, c.size(x, axis) - std::reduce(known.begin(), known.end()) - 1);
    sizes = c.list(known);
  } else {
    const ValueId rest = c.op("Sub", {c.extent(x, axis), c.op("Add", {c.op("ReduceSum", {sizes}), c.list({1})})});
    sizes = c.op("Where", {c.op("Less", {sizes, c.list({0})}), rest, sizes});
  }
  c.builder().add(Node{"Split", {x, sizes}, node.outputs, {{"axis", axis}}});
  return kNone;
}

ValueId unpack_op(Context& c, const Node& node) {
  for (int64_t i = 0; i < std::ssize(node.outputs); ++i) {
    c.assign(node.outputs[i], picked(c, operand(node, 0), c.constant(Tensor::scalar(i)), node.get<int64_t>("axis")));
  }
  return kNone;
}

ValueId gather(Context& c, const Node& node) {
  const ValueId x = operand(node, 0);
  ValueId indices = operand(node, 1);
  auto batch = node.get<int64_t>("batch_dims");
  if (batch < 0) batch += c.rank(indices);
  if (c.type(indices) != DType::Int32) indices = c.int64(indices);
  if (batch == 0) return picked(c, x, indices, node.get<int64_t>("axis"));

  // GatherND picks along the axis just after the batch, so any that lie between are moved behind it, and back.
  const int64_t axis = c.axis(x, node.get<int64_t>("axis"));
  const int64_t index_axes = c.rank(operand(node, 1)) - batch;
  if (batch < 0 || batch > axis || index_axes < 0) throw Refusal{"its batch_dims do not fit its inputs"};
  const auto rotation = [&](int64_t rank, int64_t middle, int64_t end) {
    Ints order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + batch, order.begin() + middle, order.begin() + end);
    return order;
  };
  const ValueId table = axis == batch ? x : c.transposed(x, rotation(c.rank(x), axis, axis + 1));
  const ValueId y =
      c.op("GatherND", {table, c.op("Unsqueeze", {c.int64(indices), c.list({-1})})}, {{"batch_dims", batch}});
  return axis == batch ? y
                       : c.transposed(y, rotation(c.rank(x) - 1 + index_axes, batch + index_axes, axis + index_axes));
}

ValueId gather_nd(Context& c, const Node& node) {
  return c.op("GatherND", {operand(node, 0), c.int64(operand(node, 1))});
}
ValueId embedding_lookup(Context& c, const Node& node) { return picked(c, operand(node, 1), operand(node, 0), 0); }

/// The start moves back as far as the update needs to fit.
ValueId dynamic_update_slice(Context& c, const Node& node) {
  const ValueId x = operand(node, 0);
  const ValueId update = operand(node, 1);
  const ValueId shape = c.op("Shape", {update});
  const ValueId room = c.op("Sub", {c.op("Shape", {x}), shape});
  const ValueId start = c.op("Max", {c.op("Min", {c.int64(operand(node, 2)), room}), c.list({0})});
  const ValueId pads = c.joined({start, c.op("Sub", {room, start})});
  const ValueId inside = c.op("Pad", {c.op("Expand", {c.constant(Tensor::scalar<uint8_t>(1)), shape}), pads});
  return c.op("Where", {c.cast(inside, DType::Bool), c.op("Pad", {update, pads}), x});
}

}  // namespace

Rules slice_rules() {
  return {
      {"DYNAMIC_UPDATE_SLICE", dynamic_update_slice},
      {"EMBEDDING_LOOKUP", embedding_lookup},
      {"GATHER", gather},
      {"GATHER_ND", gather_nd},
      {"REVERSE_V2", reverse},
      {"SLICE", slice},
      {"SPLIT", split_op},
      {"SPLIT_V", split_v},
      {"STRIDED_SLICE", strided_slice},
      {"UNPACK", unpack_op},
  };
}

}  // namespace bitwright::tflite_format
