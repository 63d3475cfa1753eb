// Moves the factors of a ChannelMap's groups into a graph's constants.
#include <algorithm>

#include "bitwright/base/spill.h"
#include "bitwright/plan/channel_map.h"
#include "bitwright/plan/labels.h"

namespace bitwright {
namespace {

using Floats = std::vector<float>;

bool all_ones(const Floats& factors) { return std::ranges::count(factors, 1.0F) == std::ssize(factors); }

void divide(Value& constant, const Floats& factors) {
  if (all_ones(factors)) return;
  Floats data = constant.data.to_vector<float>();
  for (size_t i = 0; i < data.size(); ++i) data[i] /= factors[i];
  constant.data = Tensor(constant.data.shape(), std::move(data));
}

/// Multiplies along the first axis by `rows`, and along `axis` by the part of `columns` that belongs to the row's
/// group.
Tensor multiplied(const Tensor& weight, const Floats& rows, int axis, const Floats& columns) {
  const Shape& shape = weight.shape();
  const int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
  const int64_t run = shape[axis] * inner;
  const int64_t row_size = weight.size() / shape[0];
  const int64_t rows_per_group = shape[0] / (std::ssize(columns) / shape[axis]);
  Floats spread;
  for (const float factor : columns) spread.insert(spread.end(), inner, factor);

  const std::span<const float> from = weight.values<float>();
  Floats to(from.begin(), from.end());
  set_aside(weight);
  for (int64_t start = 0; start < weight.size(); start += run) {
    const int64_t row = start / row_size;
    const float own = rows[row];
    const float* others = &spread.at(row / rows_per_group * run);
    for (int64_t i = 0; i < run; ++i) to[start + i] *= own * others[i];
  }
  return {shape, std::move(to)};
}

Tensor rescaled_weight(const Tensor& weight, const Traits& traits, const Floats& inputs, Floats outputs) {
  for (float& factor : outputs) factor = 1 / factor;
  if (traits.weight_axis == 0) return multiplied(weight, outputs, traits.weight_order.back(), inputs);
  // Input channels come first. A grouped transposed convolution has no weight axis, and each group's outputs second.
  if (weight.shape()[0] == std::ssize(inputs))
    return multiplied(weight, inputs, std::max(traits.weight_axis, 1), outputs);
  // A depthwise weight with a single row.
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] *= inputs[i * inputs.size() / outputs.size()];
  return multiplied(weight, {1}, traits.weight_axis, outputs);
}

void rescale_layer(Graph& graph, const Node& node, const Traits& traits, const ChannelMap& map,
                   std::span<const float> factors) {
  const ValueId output = node.outputs[0];
  const int axis = traits.window.channel_axis(map.labels[output].rank());
  const Floats outputs = factors_of(map.along(output, axis, traits.output_channels).value(), factors);
  const Floats inputs = factors_of(map.of_inputs(node, traits), factors);
  if (all_ones(inputs) && all_ones(outputs)) return;
  Tensor& weight = graph.values[node.input(traits.find(Role::Weight))].data;
  weight = spilled(rescaled_weight(weight, traits, inputs, outputs));
  if (const ValueId bias = node.input(traits.find(Role::Bias)); bias != kNone) divide(graph.values[bias], outputs);
}

}  // namespace

Graph rescaled(Graph graph, const Format& format, const ChannelMap& map, std::span<const float> factors) {
  for (const Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    if (traits.kind == OpKind::Layer) rescale_layer(graph, node, traits, map, factors);
  }
  for (size_t id = 0; id < map.labels.size(); ++id) {
    Value& value = graph.values[id];
    if (!value.data || !map.labels[id]) continue;
    const Tensor groups = broadcast(map.labels[id], value.data.shape());
    divide(value, factors_of(groups.values<int32_t>(), factors));
  }
  return graph;
}

}  // namespace bitwright
