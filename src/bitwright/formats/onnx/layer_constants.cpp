#include "bitwright/formats/onnx/layer_constants.h"

#include <algorithm>
#include <cmath>

#include "bitwright/base/spill.h"
#include "bitwright/formats/onnx/rewrite_steps.h"

namespace bitwright::onnx_format {
namespace {

/// Calls `visit(index, channel)` for every element.
template <class Visit>
void for_each_element(const Shape& shape, ChannelLayout layout, Visit visit) {
  const int64_t outer = element_count(Shape(shape.begin(), shape.begin() + layout.axis));
  const int64_t inner = element_count(Shape(shape.begin() + layout.axis + 1, shape.end()));
  const int64_t width = shape[layout.axis];
  int64_t index = 0;
  for (int64_t row = 0; row < outer; ++row) {
    const int64_t first = row / (outer / layout.groups) * width;
    for (int64_t channel = first; channel < first + width; ++channel) {
      for (int64_t i = 0; i < inner; ++i) visit(index++, channel);
    }
  }
}

/// DequantizeLinear of integers, or of a QuantizeLinear of floats with the same parameters.
struct Quantized {
  Tensor source;
  DType dtype;
  int axis = 0;
  std::vector<float> scales;  ///< One, or one per index along `axis`.
  std::vector<int32_t> zero_points;

  float scale(int64_t channel) const { return scales[channel % scales.size()]; }
  int32_t zero_point(int64_t channel) const { return zero_points[channel % zero_points.size()]; }
  int32_t lowest() const { return dtype == DType::Int8 ? -128 : 0; }
  int32_t highest() const { return lowest() + 255; }

  std::vector<int32_t> codes() const {
    if (source.dtype() == dtype) return source.to_vector<int32_t>();
    const std::span<const float> reals = source.values<float>();
    std::vector<float> steps(reals.size());
    for_each_element(source.shape(), {axis}, [&](int64_t i, int64_t channel) {
      steps[i] = std::nearbyint(reals[i] / scale(channel)) + static_cast<float>(zero_point(channel));
    });
    return Tensor::list(std::move(steps)).cast(dtype).to_vector<int32_t>();
  }
};

bool same_parameters(const Graph& graph, const Node& a, const Node& b) {
  const auto same_input = [&](size_t i) {
    const Tensor* first = graph.constant(a.input(i));
    const Tensor* second = graph.constant(b.input(i));
    return first != nullptr && second != nullptr && *first == *second;
  };
  return same_input(1) && same_input(2) && a.get<int64_t>("axis", 1) == b.get<int64_t>("axis", 1);
}

std::optional<Quantized> find_quantized(const Graph& graph, const Uses& uses, ValueId id) {
  const Node* dequantize = producer_if(graph, uses, id, "DequantizeLinear");
  if (dequantize == nullptr || dequantize->get<int64_t>("block_size") != 0) return std::nullopt;
  const Node* quantize = producer_if(graph, uses, dequantize->input(0), "QuantizeLinear");
  if (quantize != nullptr && !same_parameters(graph, *quantize, *dequantize)) return std::nullopt;

  const Tensor* source =
      quantize != nullptr ? graph.float_constant(quantize->input(0)) : graph.constant(dequantize->input(0));
  const Tensor* scale = graph.float_constant(dequantize->input(1));
  const Tensor* zero_point = graph.constant(dequantize->input(2));
  if (source == nullptr || source->rank() == 0 || source->size() == 0 || scale == nullptr) return std::nullopt;
  if (zero_point == nullptr ? dequantize->input(2) != kNone : zero_point->size() != scale->size()) return std::nullopt;

  Quantized result{.source = *source,
                   .dtype = quantize != nullptr ? zero_point->dtype() : source->dtype(),
                   .scales = scale->to_vector<float>(),
                   .zero_points = zero_point != nullptr ? zero_point->to_vector<int32_t>() : std::vector{0}};
  if (scale->size() == 1) return result;
  const auto named = dequantize->get<int64_t>("axis", 1);
  const int64_t axis = named < 0 ? named + source->rank() : named;
  if (axis < 0 || axis >= source->rank() || source->shape()[axis] != scale->size()) return std::nullopt;
  result.axis = static_cast<int>(axis);
  return result;
}

bool scale_quantized(Builder& builder, NodeId layer, const Quantized& weight, ChannelLayout layout,
                     std::span<const double> factors) {
  if (bits_of(weight.dtype) != 8 || layout.groups != 1) return false;
  if (weight.scales.size() > 1 && weight.axis != layout.axis) return false;

  // Scales must stay positive, so a factor's sign goes into the codes.
  std::vector<int32_t> codes = weight.codes();
  for_each_element(weight.source.shape(), layout, [&](int64_t i, int64_t channel) {
    const int sign = static_cast<int>(factors[channel] > 0) - static_cast<int>(factors[channel] < 0);
    codes[i] = weight.zero_point(channel) + sign * (codes[i] - weight.zero_point(channel));
  });
  const auto [low, high] = std::ranges::minmax(codes);
  if (low < weight.lowest() || high > weight.highest()) return false;

  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  for (int64_t channel = 0; channel < std::ssize(factors); ++channel) {
    const double factor = factors[channel] == 0 ? 1 : std::abs(factors[channel]);
    scales.push_back(static_cast<float>(weight.scale(channel) * factor));
    zero_points.push_back(weight.zero_point(channel));
  }

  Graph& graph = builder.graph();
  builder.enter(graph.nodes[layer].body);
  const ValueId scaled = builder.add_like(graph.nodes[layer].inputs[1], "_folded");
  const std::string name = graph.values[scaled].name;
  builder.add(Node{
      .op = "DequantizeLinear",
      .inputs = {builder.constant(name + "_codes", Tensor(weight.source.shape(), std::move(codes)).cast(weight.dtype)),
                 builder.constant(name + "_scale", Tensor::list(std::move(scales))),
                 builder.constant(name + "_zero_point", Tensor::list(std::move(zero_points)).cast(weight.dtype))},
      .outputs = {scaled},
      .attributes = {{"axis", int64_t{layout.axis}}}});
  graph.nodes[layer].inputs[1] = scaled;
  return true;
}

}  // namespace

std::optional<Shape> constant_shape(const Graph& graph, const Uses& uses, ValueId id) {
  if (const Tensor* tensor = graph.float_constant(id)) return tensor->shape();
  const std::optional<Quantized> quantized = find_quantized(graph, uses, id);
  return quantized ? std::optional(quantized->source.shape()) : std::nullopt;
}

std::vector<float> constant_reals(const Graph& graph, const Uses& uses, ValueId id) {
  if (const Tensor* tensor = graph.float_constant(id)) return tensor->to_vector<float>();
  const Quantized quantized = find_quantized(graph, uses, id).value();
  const std::vector<int32_t> codes = quantized.codes();
  std::vector<float> reals(codes.size());
  for_each_element(quantized.source.shape(), {quantized.axis}, [&](int64_t i, int64_t channel) {
    reals[i] = static_cast<float>(int64_t{codes[i]} - quantized.zero_point(channel)) * quantized.scale(channel);
  });
  return reals;
}

bool scale_weight(Builder& builder, const Uses& uses, NodeId layer, ChannelLayout layout,
                  std::span<const double> factors) {
  if (std::ranges::all_of(factors, [](double factor) { return factor == 1; })) return true;
  const Graph& graph = builder.graph();
  const ValueId id = graph.nodes[layer].inputs[1];
  const Tensor* weight = graph.float_constant(id);
  if (weight == nullptr)
    return scale_quantized(builder, layer, find_quantized(graph, uses, id).value(), layout, factors);

  const std::span<const float> before = weight->values<float>();
  std::vector<float> after(before.size());
  for_each_element(weight->shape(), layout,
                   [&](int64_t i, int64_t channel) { after[i] = static_cast<float>(before[i] * factors[channel]); });
  set_aside(*weight);
  set_constant_input(builder, uses, {layer, 1}, spilled(Tensor(weight->shape(), std::move(after))));
  return true;
}

}  // namespace bitwright::onnx_format
