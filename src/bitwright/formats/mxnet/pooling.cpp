// Pools and resizes.
#include "bitwright/base/text.h"
#include "bitwright/formats/mxnet/operators.h"

namespace bitwright::mxnet_format {
namespace {

struct Pool {
  Shape kernel;
  Shape strides;
  Shape pads;      ///< On both sides.
  Shape overhang;  ///< How far the last window may reach past the padding.
  bool full = false;

  explicit Pool(const Settings& s) : kernel(kernel_of(s)) {
    const size_t count = kernel.size();
    strides = s.per_axis("stride", count, 1);
    pads = s.per_axis("pad", count, 0);
    const std::string convention = s.choice("pooling_convention", {"valid", "full", "same"});
    full = convention == "full";
    for (size_t i = 0; i < count; ++i) {
      overhang.push_back(convention == "valid" ? 0 : (full ? strides[i] : kernel[i]) - 1);
    }
  }

  bool overhangs() const { return overhang != Shape(kernel.size()); }
  bool padded() const { return pads != Shape(kernel.size()); }

  /// Whether ONNX's pads and ceil_mode say the same. They do not once a window can miss the input altogether.
  bool is_plain() const {
    for (size_t i = 0; i < kernel.size(); ++i) {
      if (pads[i] + overhang[i] >= kernel[i]) return false;
    }
    return full || !overhangs();
  }

  Attributes window() const { return {{"kernel_shape", kernel}, {"strides", strides}}; }

  Attributes plain_window() const {
    Attributes attributes = window();
    attributes.emplace_back("pads", on_both_sides(pads));
    if (overhangs()) attributes.emplace_back("ceil_mode", int64_t{1});
    return attributes;
  }

  ValueId pad(Emitter& e, ValueId x, double value, bool with_pads = true, bool with_overhang = true) const {
    const size_t rank = kernel.size() + 2;
    Shape widths(2 * rank);
    for (size_t i = 0; i < kernel.size(); ++i) {
      widths[2 + i] = with_pads ? pads[i] : 0;
      widths[rank + 2 + i] = widths[2 + i] + (with_overhang ? overhang[i] : 0);
    }
    return widths == Shape(2 * rank) ? x : e.op("Pad", {x, e.list(widths), e.number(value, x)});
  }

  /// Of whole windows, with zeros outside the input.
  ValueId mean(Emitter& e, ValueId x) const { return e.chief(e.op("AveragePool", {pad(e, x, 0)}, window())); }
};

ValueId max_pool(Emitter& e, ValueId x, const Pool& pool) {
  if (pool.is_plain()) return e.op("MaxPool", {x}, pool.plain_window());
  const double lowest = e.dtype(x) == DType::Float16 ? -65504 : std::numeric_limits<float>::lowest();
  return e.op("MaxPool", {pool.pad(e, x, lowest)}, pool.window());
}

ValueId average_pool(Emitter& e, ValueId x, const Pool& pool) {
  const bool counts_pads = e.settings().flag("count_include_pad", true) && pool.padded();
  // Runtimes disagree on whether the overhang counts where the padding does. In MXNet it never counts.
  if (pool.is_plain() && !(counts_pads && pool.overhangs())) {
    Attributes attributes = pool.plain_window();
    attributes.emplace_back("count_include_pad", int64_t{counts_pads ? 1 : 0});
    return e.op("AveragePool", {x}, attributes);
  }
  const ValueId mean = pool.mean(e, x);
  const ValueId ones = e.filled(e.joined({e.list({1, 1}), e.sizes(x, 2)}), Tensor::scalar(1.0F).cast(e.dtype(x)));
  const ValueId counted = pool.pad(e, e.with_rank(ones, e.rank(x)), counts_pads ? 1 : 0, true, false);
  return e.op("Div", {mean, e.op("AveragePool", {pool.pad(e, counted, 0, false, true)}, pool.window())});
}

ValueId sum_pool(Emitter& e, ValueId x) {
  if (e.settings().flag("global_pool")) return e.op("ReduceSum", {x, e.axes_from(x, 2)});
  const Pool pool(e.settings());
  return e.op("Mul", {pool.mean(e, x), e.number(static_cast<double>(element_count(pool.kernel)), x)});
}

/// MXNet takes no magnitudes, so odd powers keep their sign.
ValueId power_pool(Emitter& e, ValueId x) {
  const auto power = static_cast<double>(e.settings().positive("p_value"));
  const ValueId sum = sum_pool(e, e.op("Pow", {x, e.number(power, x)}));
  return e.op("Mul", {e.op("Sign", {sum}), e.op("Pow", {e.op("Abs", {sum}), e.number(1 / power, x)})});
}

ValueId pool_channels_first(Emitter& e, ValueId x) {
  const std::string type = e.settings().choice("pool_type", {"max", "avg", "sum", "lp"});
  if (type == "sum") return sum_pool(e, x);
  if (type == "lp") return power_pool(e, x);
  if (e.settings().flag("global_pool")) return e.op(type == "max" ? "GlobalMaxPool" : "GlobalAveragePool", {x});
  return (type == "max" ? max_pool : average_pool)(e, x, Pool(e.settings()));
}

std::optional<Dims> pooling_input(const Site& site) {
  const Settings& s = *site.settings;
  const bool last = has_channels_last(s);
  if (s.flag("global_pool")) return last ? std::optional(Dims(s.text("layout").size())) : std::nullopt;
  Dims dims(Pool(s).kernel.size() + 2);
  const size_t axis = last ? dims.size() - 1 : 1;
  if (site.result && site.result->size() == dims.size()) dims[axis] = (*site.result)[axis];
  return dims;
}

ValueId pooling(Emitter& e) {
  const std::optional<Dims> expected = pooling_input({&e.settings()});
  const ValueId x = expected ? e.in(0, expected->size()) : e.in(0);
  if (!has_channels_last(e.settings())) return pool_channels_first(e, x);
  return channels_to_back(e, e.chief(pool_channels_first(e, channels_to_front(e, x))));
}

/// [count, size]: row i averages from floor(i * size / count) up to ceil((i + 1) * size / count).
ValueId averaging_matrix(Emitter& e, ValueId x, int64_t axis, int64_t count) {
  const ValueId size = e.size_of(x, axis);
  const ValueId columns = e.op("Mul", {e.count_to(size), e.index(count)});
  const ValueId rows = e.op("Mul", {e.reshape(e.count_to(e.list({count})), {e.list({-1, 1})}), size});
  const ValueId offsets = e.op("Sub", {columns, rows});
  const ValueId inside = e.op("And", {e.op("Greater", {offsets, e.index(-count)}), e.op("Less", {offsets, size})});
  const ValueId ones = e.cast(inside, e.dtype(x));
  return e.op("Div", {ones, e.op("ReduceSum", {ones, e.list({1})})});
}

ValueId adaptive_average_pool(Emitter& e) {
  const ValueId x = e.in(0, 4);
  Shape wanted = e.settings().per_axis("output_size", e.settings().tuple("output_size").size() == 1 ? 1 : 2, 1);
  wanted.resize(2, wanted[0]);
  if (wanted == Shape{1, 1}) return e.op("GlobalAveragePool", {x});
  if (e.size(x, 2) > 0 && e.size(x, 3) > 0 && e.size(x, 2) % wanted[0] == 0 && e.size(x, 3) % wanted[1] == 0) {
    const Shape kernel{e.size(x, 2) / wanted[0], e.size(x, 3) / wanted[1]};
    return e.op("AveragePool", {x}, {{"kernel_shape", kernel}, {"strides", kernel}});
  }
  const ValueId narrowed = e.op("MatMul", {x, e.transpose(averaging_matrix(e, x, 3, wanted[1]), {1, 0})});
  return e.op("MatMul", {averaging_matrix(e, x, 2, wanted[0]), narrowed});
}

ValueId resized(Emitter& e, ValueId x, ValueId extent, const Attributes& attributes) {
  return e.with_rank(e.op("Resize", {x, kNone, kNone, e.joined({e.sizes(x, 0, 2), extent})}, attributes), 4);
}

ValueId bilinear_resize(Emitter& e) {
  const Settings& s = e.settings();
  const ValueId x = e.in(0, 4);
  const auto side = [&](const std::string& name, int64_t axis) {
    if (!s.has("scale_" + name)) return e.list({s.positive(name, 1)});
    const ValueId size = e.cast(e.size_of(x, axis), DType::Float32);
    return e.cast(e.op("Mul", {size, e.number(s.number("scale_" + name), size)}), DType::Int64);
  };
  const bool like = s.choice("mode", {"size", "like"}) == "like";
  const ValueId extent = like ? e.sizes(e.in(1, 4), 2) : e.joined({side("height", 2), side("width", 3)});
  const std::string grid = s.flag("align_corners", true) ? "align_corners" : "pytorch_half_pixel";
  return resized(e, x, extent, {{"mode", "linear"}, {"coordinate_transformation_mode", grid}});
}

/// A transposed convolution of each channel with its own stored kernel.
ValueId bilinear_upsampling(Emitter& e, int64_t scale) {
  const int64_t kernel = 2 * scale - scale % 2;
  const int64_t channels = e.settings().positive("num_filter");
  if (!e.data(e.in(1))) throw error("the parameter '{}' is missing", e.builder().graph().values[e.in(1)].name);
  e.require_shape(e.in(1), {channels, 1, kernel, kernel});
  return e.op("ConvTranspose", {e.in(0, 4), e.cast(e.in(1), e.dtype(e.in(0)))},
              {{"strides", Shape(2, scale)}, {"pads", Shape(4, scale / 2)}, {"group", channels}});
}

ValueId upsampling(Emitter& e) {
  const Settings& s = e.settings();
  const int64_t scale = s.positive("scale");
  if (s.choice("sample_type", {"nearest", "bilinear"}) == "bilinear") return bilinear_upsampling(e, scale);
  const Attributes nearest{{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}};
  const auto factor = static_cast<float>(scale);
  const ValueId scales = e.constant(Tensor::list<float>({1, 1, factor, factor}));
  Values parts{e.op("Resize", {e.in(0, 4), kNone, scales}, nearest)};
  if (e.inputs().size() == 1) return parts[0];
  const ValueId extent = e.sizes(parts[0], 2);
  for (size_t i = 1; i < e.inputs().size(); ++i) parts.push_back(resized(e, e.in(i, 4), extent, nearest));
  if (s.choice("multi_input_mode", {"concat", "sum"}) == "sum") return e.op("Sum", parts);
  return e.op("Concat", parts, {{"axis", int64_t{1}}});
}

}  // namespace

Operators pooling_operators() {
  return {
      {{"Pooling", "Pooling_v1", "_npx_pooling"}, "D", pooling, pooling_input},
      {{"_contrib_AdaptiveAvgPooling2D"}, "D", adaptive_average_pool, expects_rank<4>},
      {{"_contrib_BilinearResize2D"}, "D", bilinear_resize, expects_rank<4>},
      {{"UpSampling"}, "D", upsampling, expects_rank<4>},
  };
}

}  // namespace bitwright::mxnet_format
