// Convolutions, dense layers and tables.
#include "bitwright/base/text.h"
#include "bitwright/formats/mxnet/operators.h"

namespace bitwright::mxnet_format {
namespace {

ValueId bias_of(Emitter& e, int64_t channels, bool no_bias_by_default) {
  if (e.settings().flag("no_bias", no_bias_by_default)) return kNone;
  e.require_shape(e.in(2), {channels});
  return e.cast(e.in(2), e.dtype(e.in(0)));
}

/// A start of ceil(excess / 2) along each spatial axis is where MXNet's padding for `target_shape` ends.
ValueId cropped_to(Emitter& e, ValueId y, const Shape& target) {
  const ValueId wanted = e.list(target);
  const ValueId excess = e.op("Sub", {e.sizes(y, 2), wanted});
  const ValueId starts = e.op("Div", {e.op("Add", {excess, e.index(1)}), e.index(2)});
  return e.with_rank(e.op("Slice", {y, starts, e.op("Add", {starts, wanted}), e.axes_from(y, 2)}), e.rank(y));
}

template <bool Transposed>
ValueId convolution(Emitter& e) {
  const Settings& s = e.settings();
  const Shape kernel = kernel_of(s);
  const size_t count = kernel.size();
  const int64_t filters = s.positive("num_filter");
  const int64_t groups = s.positive("num_group", 1);
  const bool last = has_channels_last(s);

  Shape stored = Transposed ? Shape{-1, filters / groups} : Shape{filters, -1};
  stored.insert(stored.begin() + (last ? 1 : 2), kernel.begin(), kernel.end());
  e.require_shape(e.in(1), stored);
  ValueId x = e.in(0, count + 2);
  ValueId weight = e.cast(e.in(1, count + 2), e.dtype(x));
  if (last) {
    x = channels_to_front(e, x);
    weight = channels_to_front(e, weight);
  }

  const Shape target = s.per_axis("target_shape", count, 0);
  const bool crops = Transposed && target != Shape(count);
  Attributes attributes{{"kernel_shape", kernel},
                        {"strides", s.per_axis("stride", count, 1)},
                        {"dilations", s.per_axis("dilate", count, 1)},
                        {"pads", on_both_sides(crops ? Shape(count) : s.per_axis("pad", count, 0))},
                        {"group", groups}};
  if (Transposed && !crops) attributes.emplace_back("output_padding", s.per_axis("adj", count, 0));
  ValueId y =
      e.chief(e.op(Transposed ? "ConvTranspose" : "Conv", {x, weight, bias_of(e, filters, Transposed)}, attributes));
  if (crops) y = cropped_to(e, y, target);
  return last ? channels_to_back(e, y) : y;
}

template <bool Transposed>
std::optional<Dims> convolution_input(const Site& site) {
  Dims dims(kernel_of(*site.settings).size() + 2);
  if (site.weight == nullptr || site.weight->rank() != std::ssize(dims)) return dims;
  const size_t axis = has_channels_last(*site.settings) ? dims.size() - 1 : 1;
  const Shape& weight = site.weight->shape();
  dims[axis].size = Transposed ? weight[0] : element_count({weight[axis], site.settings->positive("num_group", 1)});
  return dims;
}

ValueId fully_connected(Emitter& e) {
  const int64_t units = e.settings().positive("num_hidden");
  e.require_shape(e.in(1), {units, -1});
  ValueId x = e.in(0);
  if (e.settings().flag("flatten", true) && e.rank(x) != 2) x = e.with_rank(e.op("Flatten", {x}), 2);
  const ValueId weight = e.cast(e.in(1, 2), e.dtype(x));
  if (e.size(x, -1) >= 0 && e.size(weight, 1) >= 0 && e.size(x, -1) != e.size(weight, 1)) {
    throw error("it takes {} numbers, but gets {}; check the input's shape", e.size(weight, 1), e.size(x, -1));
  }
  const ValueId bias = bias_of(e, units, false);
  if (e.rank(x) == 2) return e.op("Gemm", {x, weight, bias}, {{"transB", int64_t{1}}});
  const ValueId product = e.chief(e.op("MatMul", {x, e.transpose(weight, {1, 0})}));
  return bias == kNone ? product : e.op("Add", {product, bias});
}

std::optional<Dims> fully_connected_input(const Site& site) {
  if (site.settings->flag("flatten", true) || !site.result) return std::nullopt;
  return Dims(site.result->size());
}

ValueId embedding(Emitter& e) {
  const int64_t rows = e.settings().positive("input_dim");
  e.require_shape(e.in(1), {rows, e.settings().positive("output_dim")});
  const ValueId ids = e.op("Clip", {e.cast(e.in(0), DType::Int64), e.index(0), e.index(rows - 1)});
  return e.op("Gather", {e.in(1, 2), ids});
}

std::optional<Dims> embedding_input(const Site& site) {
  if (!site.result || site.result->empty()) return std::nullopt;
  return Dims(site.result->size() - 1);
}

ValueId take(Emitter& e) {
  const int64_t axis = e.settings().axis("axis", 0);
  const std::string mode = e.settings().choice("mode", {"clip", "wrap", "raise"});
  ValueId ids = e.cast(e.in(1), DType::Int64);
  const ValueId count = e.op("Squeeze", {e.size_of(e.in(0), axis)});
  if (mode == "clip") ids = e.op("Clip", {ids, e.index(0), e.op("Sub", {count, e.index(1)})});
  if (mode == "wrap") ids = e.op("Mod", {ids, count});
  return e.op("Gather", {e.in(0), ids}, {{"axis", axis}});
}

}  // namespace

Operators layer_operators() {
  return {
      {{"Convolution", "Convolution_v1", "_npx_convolution"}, "DP", convolution<false>, convolution_input<false>},
      {{"Deconvolution", "_npx_deconvolution"}, "DP", convolution<true>, convolution_input<true>},
      {{"FullyConnected", "_npx_fully_connected"}, "DP", fully_connected, fully_connected_input},
      {{"Embedding", "_contrib_SparseEmbedding", "_npx_embedding"}, "DP", embedding, embedding_input},
      {{"take"}, "D", take},
  };
}

}  // namespace bitwright::mxnet_format
