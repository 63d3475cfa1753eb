// Reductions, and products of matrices.
#include <algorithm>

#include "bitwright/formats/mxnet/operators.h"

namespace bitwright::mxnet_format {
namespace {

ValueId other_axes(Emitter& e, ValueId x, const Shape& axes) {
  const ValueId all = e.axes_from(x, 0);
  if (e.rank(x) >= 0) {
    Shape others = e.data(all).to_vector<int64_t>();
    for (const int64_t axis : axes) std::erase(others, from_front(axis, e.rank(x)));
    return e.list(others);
  }
  const ValueId named = e.op("Mod", {e.constant(Tensor({std::ssize(axes), 1}, axes)), e.sizes(all)});
  const ValueId hits = e.cast(e.op("Equal", {all, named}), DType::Int64);
  const ValueId counts = e.op("ReduceSum", {hits, e.list({0})}, {{"keepdims", int64_t{0}}});
  return e.op("Compress", {all, e.op("Equal", {counts, e.index(0)})});
}

Rule reduction(const char* op) {
  return [op](Emitter& e) {
    const ValueId x = e.in(0);
    const Shape axes = e.settings().axes("axis");
    const bool keep = e.settings().flag("keepdims");
    Attributes attributes{{"keepdims", int64_t{keep ? 1 : 0}}};
    ValueId reduced = axes.empty() ? kNone : e.list(axes);
    if (!axes.empty() && e.settings().flag("exclude")) {
      reduced = other_axes(e, x, axes);
      attributes.emplace_back("noop_with_empty_axes", int64_t{1});
    }
    const ValueId y = e.chief(e.op(op, {x, reduced}, attributes));
    if (keep) return e.with_rank(y, e.rank(x));
    return e.without_scalar(axes.empty() ? e.with_rank(y, 0) : y);
  };
}

/// MXNet gives the index in the type of the values.
Rule place_of(const char* op) {
  return [op](Emitter& e) {
    const ValueId x = e.in(0);
    const bool keep = e.settings().flag("keepdims");
    ValueId y = kNone;
    if (e.settings().has("axis")) {
      y = e.chief(e.op(op, {x}, {{"axis", e.settings().axis("axis")}, {"keepdims", int64_t{keep ? 1 : 0}}}));
    } else {
      y = e.chief(e.op(op, {e.reshape(x, {e.list({-1})})}));
      if (keep) y = e.reshape(y, {e.list({1}), e.ones_after(x, 0)});
    }
    return e.cast(e.without_scalar(y), e.dtype(x));
  };
}

/// Sums over the last axis of `a` and the first of `b`, or over the other end of one that is transposed.
ValueId dot(Emitter& e) {
  const ValueId a = e.in(0);
  const ValueId b = e.cast(e.in(1), e.dtype(a));
  const bool turn_a = e.settings().flag("transpose_a");
  const bool turn_b = e.settings().flag("transpose_b");
  const auto matrix = [&](ValueId x, int64_t cut, bool turn) {
    if (e.rank(x) != 2) x = e.with_rank(e.op("Flatten", {x}, {{"axis", cut}}), 2);
    return turn ? e.transpose(x, {1, 0}) : x;
  };
  const ValueId right = matrix(b, turn_b ? -1 : 1, turn_b);
  if (e.rank(b) == 2 && !turn_a) return e.op("MatMul", {a, right});
  const ValueId y = e.chief(e.op("MatMul", {matrix(a, turn_a ? 1 : -1, turn_a), right}));
  if (e.rank(a) == 2 && e.rank(b) == 2) return y;
  const ValueId rows = turn_a ? e.sizes(a, 1) : e.sizes(a, 0, -1);
  return e.without_scalar(e.reshape(y, {rows, turn_b ? e.sizes(b, 0, -1) : e.sizes(b, 1)}));
}

ValueId batch_dot(Emitter& e) {
  const int rank = std::max(e.rank(e.in(0)), e.rank(e.in(1)));
  const auto operand = [&](size_t index, const char* key) {
    const ValueId x = e.with_rank(e.in(index), rank);
    return e.settings().flag(key) ? e.swap_axes(x, -1, -2) : x;
  };
  return e.op("MatMul", {operand(0, "transpose_a"), operand(1, "transpose_b")});
}

}  // namespace

Operators reduction_operators() {
  return {
      {{"mean"}, "D", reduction("ReduceMean")},
      {{"sum", "sum_axis"}, "D", reduction("ReduceSum")},
      {{"max", "max_axis"}, "D", reduction("ReduceMax")},
      {{"min", "min_axis"}, "D", reduction("ReduceMin")},
      {{"prod"}, "D", reduction("ReduceProd")},
      {{"argmax"}, "D", place_of("ArgMax")},
      {{"argmin"}, "D", place_of("ArgMin")},
      {{"dot"}, "D", dot},
      {{"batch_dot", "_npx_batch_dot"}, "R", batch_dot},
  };
}

}  // namespace bitwright::mxnet_format
