// What moves values without changing them, and what makes them from nothing.
#include <algorithm>
#include <cmath>

#include "bitwright/base/text.h"
#include "bitwright/formats/mxnet/operators.h"

namespace bitwright::mxnet_format {
namespace {

constexpr int64_t kMostParts = 10'000;
/// A code of our own, for the one in MXNet 2 that drops an axis of size 1.
constexpr int64_t kSkip = std::numeric_limits<int64_t>::min();

/// Follows Reshape's codes along the input's axes, from its end if `reverse`.
class ShapeCodes {
 public:
  ShapeCodes(Emitter& e, bool reverse) : e_(&e), x_(e.in(0)), reverse_(reverse) {}

  Values lists(Shape codes) {
    if (reverse_) std::ranges::reverse(codes);
    for (size_t i = 0; i < codes.size(); ++i) {
      const int64_t code = codes[i];
      if (code == kSkip) {
        ++axis_;
        continue;
      }
      if (code < -4 || (code == -4 && i + 2 >= codes.size())) throw error("its shape has a malformed code {}", code);
      if (code == 0) copy();
      if (code == -2) copy_rest();
      if (code == -3) merge();
      if (code == -4) {
        divide(codes[i + 1], codes[i + 2]);
        i += 2;
      }
      if (code > 0 || code == -1) {
        lists_.push_back(e_->list({code}));
        ++axis_;
      }
    }
    if (reverse_) std::ranges::reverse(lists_);
    return lists_;
  }

 private:
  ValueId next_size() {
    const int64_t axis = reverse_ ? -1 - axis_++ : axis_++;
    return e_->size_of(x_, e_->rank(x_) < 0 ? axis : from_front(axis, e_->rank(x_)));
  }

  /// ONNX's own 0 copies a size that stays in its place.
  void copy() {
    const bool in_place = !reverse_ && axis_ == std::ssize(lists_);
    lists_.push_back(in_place ? e_->list({0}) : next_size());
    if (in_place) ++axis_;
  }

  void copy_rest() {
    if (e_->rank(x_) < 0) {
      lists_.push_back(reverse_ && axis_ > 0 ? e_->sizes(x_, 0, -axis_) : e_->sizes(x_, axis_));
    }
    while (axis_ < e_->rank(x_)) copy();
  }

  void merge() {
    const ValueId a = next_size();
    const ValueId b = next_size();
    const bool known = e_->data(a) && e_->data(b);
    lists_.push_back(known ? e_->list({element_count({fixed(a), fixed(b)})}) : e_->op("Mul", {a, b}));
  }

  void divide(int64_t a, int64_t b) {
    if (std::max(a, b) < 1 || std::min(a, b) < -1 || a == 0 || b == 0) {
      throw error("its shape splits an axis into {} and {}", a, b);
    }
    const ValueId whole = next_size();
    const auto rest = [&](int64_t other) {
      return e_->data(whole) ? e_->list({fixed(whole) / other}) : e_->op("Div", {whole, e_->index(other)});
    };
    lists_.push_back(a > 0 ? e_->list({a}) : rest(b));
    lists_.push_back(b > 0 ? e_->list({b}) : rest(a));
  }

  int64_t fixed(ValueId size) const { return e_->data(size).to_vector<int64_t>()[0]; }

  Emitter* e_;
  ValueId x_;
  bool reverse_;
  int64_t axis_ = 0;
  Values lists_;
};

ValueId reshape(Emitter& e) {
  const Settings& s = e.settings();
  if (const Shape codes = s.tuple("shape"); !codes.empty()) {
    return e.reshape(e.in(0), ShapeCodes(e, s.flag("reverse")).lists(codes));
  }
  Shape target = s.tuple("target_shape");
  if (target.empty()) throw error("it has neither 'shape' nor 'target_shape'");
  std::ranges::replace(target, 0, -1);
  if (s.flag("keep_highest")) target[0] = 0;
  return e.reshape(e.in(0), {e.list(target)});
}

/// MXNet 2 has the same codes under other numbers.
ValueId numpy_reshape(Emitter& e) {
  static const std::map<int64_t, int64_t> older{{-2, 0}, {-3, kSkip}, {-4, -2}, {-5, -3}, {-6, -4}};
  Shape codes = e.settings().tuple("newshape");
  for (int64_t& code : codes) code = older.contains(code) ? older.at(code) : code;
  return e.reshape(e.in(0), ShapeCodes(e, e.settings().flag("reverse")).lists(codes));
}

ValueId flatten(Emitter& e) { return e.with_rank(e.op("Flatten", {e.in(0)}), 2); }
ValueId reshape_like(Emitter& e) {
  for (const char* key : {"lhs_begin", "lhs_end", "rhs_begin", "rhs_end"}) {
    if (e.settings().has(key)) throw error("the attribute '{}' is not supported", key);
  }
  return e.shaped_like(e.in(0), e.in(1));
}

ValueId transpose(Emitter& e) {
  Shape order = e.settings().axes("axes");
  if (order.empty()) return e.op("Transpose", {e.in(0)});
  for (int64_t& axis : order) axis = from_front(axis, static_cast<int>(order.size()));
  return e.transpose(e.in(0, order.size()), order);
}

std::optional<Dims> transpose_input(const Site& site) {
  const size_t rank = site.settings->axes("axes").size();
  return rank > 0 ? std::optional(Dims(rank)) : std::nullopt;
}

ValueId swap_axes(Emitter& e) {
  return e.swap_axes(e.in(0), e.settings().axis("dim1", 0), e.settings().axis("dim2", 0));
}

ValueId expand_dims(Emitter& e) { return e.op("Unsqueeze", {e.in(0), e.list({e.settings().axis("axis")})}); }

ValueId squeeze(Emitter& e) {
  const Shape axes = e.settings().axes("axis");
  return e.without_scalar(e.chief(e.op("Squeeze", {e.in(0), axes.empty() ? kNone : e.list(axes)})));
}

ValueId broadcast_axis(Emitter& e) {
  const Shape axes = e.settings().axes("axis");
  const Shape sizes = e.settings().per_axis("size", axes.size(), 1);
  const ValueId x = e.in(0);
  ValueId y = axes.empty() ? e.op("Identity", {x}) : x;
  for (size_t i = 0; i < axes.size(); ++i) {
    y = e.op("Expand", {y, e.joined({e.list({sizes[i]}), e.ones_after(x, axes[i])})});
  }
  return y;
}

ValueId concatenate(Emitter& e, int64_t axis) {
  share_rank(e);
  return e.op("Concat", e.inputs(), {{"axis", axis}});
}

ValueId concat(Emitter& e) { return concatenate(e, e.settings().axis("dim", 1)); }
ValueId concat_rows(Emitter& e) {
  return concatenate(e, e.settings().axis(e.settings().has("axis") ? "axis" : "dim", 0));
}

ValueId stack(Emitter& e) {
  const int64_t axis = e.settings().axis("axis", 0);
  const ValueId axes = e.list({axis});
  Values parts{e.op("Unsqueeze", {e.in(0), axes})};
  for (size_t i = 1; i < e.inputs().size(); ++i) parts.push_back(e.op("Unsqueeze", {e.in(i), axes}));
  return e.op("Concat", parts, {{"axis", axis}});
}

Values slice_channel(Emitter& e) {
  const int64_t axis = e.settings().axis("axis", 1);
  const int64_t count = e.settings().positive("num_outputs");
  if (count > kMostParts) throw error("it has {} outputs, over the limit of {}", count, kMostParts);
  if (const int64_t size = e.size(e.in(0), axis); size > 0 && size % count != 0) {
    throw error("{} equal parts cannot be made of {}", count, size);
  }
  Values parts = e.op_with_outputs(count, "Split", {e.in(0)}, {{"axis", axis}, {"num_outputs", count}});
  e.chief(parts[0]);
  if (!e.settings().flag("squeeze_axis")) return parts;
  const ValueId axes = e.list({axis});
  for (ValueId& part : parts) part = e.op("Squeeze", {part, axes});
  return parts;
}

ValueId slice(Emitter& e) {
  const auto begins = e.settings().tuple_with_gaps("begin");
  const auto ends = e.settings().tuple_with_gaps("end");
  auto strides = e.settings().tuple_with_gaps("step");
  if (begins.empty() || begins.size() != ends.size()) throw error("'begin' and 'end' must be tuples of one length");
  strides.resize(begins.size());
  Shape starts;
  Shape stops;
  Shape axes;
  Shape steps;
  for (size_t i = 0; i < begins.size(); ++i) {
    const int64_t step = strides[i].value_or(1);
    if (step == 0) throw error("its step is 0");
    starts.push_back(begins[i].value_or(step > 0 ? 0 : -1));
    stops.push_back(ends[i].value_or(step > 0 ? kToTheEnd : -kToTheEnd));
    axes.push_back(static_cast<int64_t>(i));
    steps.push_back(step);
  }
  return e.op("Slice", {e.in(0), e.list(starts), e.list(stops), e.list(axes), e.list(steps)});
}

ValueId slice_axis(Emitter& e) {
  const Settings& s = e.settings();
  return e.op("Slice", {e.in(0), e.list({s.integer("begin", 0)}), e.list({s.integer("end", kToTheEnd)}),
                        e.list({s.axis("axis")})});
}

ValueId slice_like(Emitter& e) {
  const ValueId x = e.in(0);
  Shape axes = e.settings().axes("axes");
  if (axes.empty()) {
    const ValueId ends = e.sizes(e.in(1));
    return e.with_rank(e.op("Slice", {x, e.op("Sub", {ends, ends}), ends}), e.rank(x));
  }
  Values ends;
  for (int64_t& axis : axes) {
    if (e.rank(x) >= 0) axis = from_front(axis, e.rank(x));
    ends.push_back(e.size_of(e.in(1), axis));
  }
  return e.with_rank(e.op("Slice", {x, e.list(Shape(axes.size())), e.joined(ends), e.list(axes)}), e.rank(x));
}

std::optional<Dims> pad_input(const Site& site) {
  const size_t count = site.settings->tuple("pad_width").size();
  if (count == 0 || count % 2 != 0) throw error("'pad_width' must hold two numbers for each axis");
  return Dims(count / 2);
}

ValueId pad(Emitter& e) {
  const Settings& s = e.settings();
  const size_t rank = s.tuple("pad_width").size() / 2;
  const Shape interleaved = s.per_axis("pad_width", 2 * rank, 0);
  Shape widths(2 * rank);
  for (size_t i = 0; i < widths.size(); ++i) widths[i % 2 * rank + i / 2] = interleaved[i];
  const ValueId x = e.in(0, rank);
  const std::string mode = s.choice("mode", {"constant", "edge", "reflect"});
  const ValueId value = mode == "constant" ? e.number(s.number("constant_value", 0), x) : kNone;
  return e.op("Pad", {x, e.list(widths), value}, {{"mode", mode}});
}

/// A size of 0 is one that MXNet infers, such as the batch of a first state. Here it is 1, and broadcasts.
template <int Number>
ValueId filled(Emitter& e) {
  Shape shape = e.settings().tuple("shape");
  for (int64_t& size : shape) size = std::max<int64_t>(size, 1);
  return e.filled(e.list(shape), Tensor::scalar(Number).cast(dtype_setting(e.settings(), DType::Float32)));
}

template <int Number>
ValueId filled_like(Emitter& e) {
  return e.with_rank(e.filled(e.sizes(e.in(0)), Tensor::scalar(Number).cast(e.dtype(e.in(0)))), e.rank(e.in(0)));
}

ValueId progression(Emitter& e, ValueId count, double start, DType type) {
  ValueId places = e.count_to(count);
  if (const int64_t repeat = e.settings().positive("repeat", 1); repeat > 1) {
    places = e.op("Div", {places, e.index(repeat)});
  }
  places = e.cast(places, type);
  const ValueId steps = e.op("Mul", {places, e.number(e.settings().number("step", 1), places)});
  return e.op("Add", {steps, e.number(start, places)});
}

ValueId arange(Emitter& e) {
  const Settings& s = e.settings();
  if (s.flag("infer_range")) throw error("infer_range is not supported");
  const double start = s.has("stop") ? s.number("start", 0) : 0;
  const double steps = std::ceil((s.number(s.has("stop") ? "stop" : "start") - start) / s.number("step", 1));
  if (std::isnan(steps) || steps < 0 || steps > 0x1p31) throw error("its start, stop and step give no usable range");
  const int64_t count = element_count({static_cast<int64_t>(steps), s.positive("repeat", 1)});
  return progression(e, e.list({count}), start, dtype_setting(s, DType::Float32));
}

ValueId arange_like(Emitter& e) {
  const Settings& s = e.settings();
  const ValueId x = e.in(0);
  if (s.has("axis")) return progression(e, e.size_of(x, s.axis("axis")), s.number("start", 0), e.dtype(x));
  return e.shaped_like(progression(e, e.op("ReduceProd", {e.sizes(x)}), s.number("start", 0), e.dtype(x)), x);
}

}  // namespace

Operators move_operators() {
  return {
      {{"Reshape", "reshape"}, "V", reshape},
      {{"_npx_reshape", "_npi_reshape", "_np_reshape"}, "V", numpy_reshape},
      {{"reshape_like"}, "D", reshape_like},
      {{"Flatten", "flatten", "_npx_batch_flatten"}, "D", flatten},
      {{"transpose", "_npi_transpose", "_np_transpose"}, "D", transpose, transpose_input},
      {{"SwapAxis", "swapaxes", "_npi_swapaxes"}, "R", swap_axes},
      {{"expand_dims", "_npi_expand_dims"}, "D", expand_dims},
      {{"squeeze"}, "D", squeeze},
      {{"broadcast_axis", "broadcast_axes"}, "R", broadcast_axis},
      {{"Concat", "concat"}, "R", concat},
      {{"_rnn_param_concat", "_npi_rnn_param_concat"}, "V", concat_rows},
      {{"_npi_concatenate"}, "R", concat_rows},
      {{"stack", "_npi_stack"}, "D", stack},
      {{"SliceChannel", "split"}, "D", slice_channel},
      {{"slice", "crop", "_npx_slice"}, "R", slice},
      {{"slice_axis"}, "R", slice_axis},
      {{"slice_like"}, "RD", slice_like},
      {{"Pad", "pad"}, "D", pad, pad_input},
      {{"_zeros"}, "D", filled<0>},
      {{"_ones"}, "D", filled<1>},
      {{"zeros_like"}, "S", filled_like<0>},
      {{"ones_like"}, "S", filled_like<1>},
      {{"_arange"}, "D", arange},
      {{"_contrib_arange_like", "_npx_arange_like"}, "D", arange_like},
  };
}

}  // namespace bitwright::mxnet_format
