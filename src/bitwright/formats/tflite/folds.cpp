#include "bitwright/formats/tflite/folds.h"

#include <numeric>

#include "bitwright/base/spill.h"
#include "bitwright/formats/tflite/traits.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/uses.h"

namespace bitwright::tflite_format {
namespace {

/// No tensor if the node is neither a reshape nor a valid TRANSPOSE.
Tensor moved(const Graph& graph, const Node& node, const Tensor& data) {
  if (traits(graph, node).reshapes) {
    const std::optional<Shape> shape = graph.values[node.outputs[0]].static_shape();
    return shape && element_count(*shape) == data.size() ? data.reshaped(*shape) : Tensor{};
  }
  const Tensor* stored = node.is("TRANSPOSE") ? graph.constant(node.input(1)) : nullptr;
  if (stored == nullptr || stored->dtype() != DType::Int32) return {};
  const std::vector<int> order = stored->to_vector<int32_t>();
  std::vector<int> axes(data.rank());
  std::iota(axes.begin(), axes.end(), 0);
  return std::ranges::is_permutation(order, axes) ? spilled(data.transposed(order)) : Tensor{};
}

/// An operand's number for each channel; empty unless it is constant, finite and the same over the image.
std::vector<float> by_channel(const Graph& graph, ValueId operand, int64_t channels) {
  const Tensor* data = graph.float_constant(operand);
  if (data == nullptr || data->rank() > 4) return {};
  if (data->size() != 1 && (data->size() != channels || data->shape().back() != channels)) return {};
  std::vector<float> numbers = data->to_vector<float>();
  if (!std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); })) return {};
  numbers.resize(channels, float{numbers[0]});
  return numbers;
}

/// Whether `next`, the only reader of a convolution, could be folded into it.
bool fold(Builder& builder, Node& layer, Node& next) {
  const Graph& graph = builder.graph();
  const Traits own = traits(graph, layer);
  const Traits other = traits(graph, next);
  if (own.kind != OpKind::Layer || !own.obstacle.empty() || own.clamp != Range::unbounded()) return false;
  if ((!other.adds && !other.multiplies) || !other.obstacle.empty() || next.outputs.size() != 1) return false;
  const ValueId operand = next.input(next.inputs[0] == layer.outputs[0] ? 1 : 0);
  const std::vector<float> numbers = by_channel(graph, operand, own.output_channels);
  std::vector<float> bias = by_channel(graph, layer.input(2), own.output_channels);
  if (layer.input(2) == kNone) bias.resize(numbers.size());
  if (numbers.empty() || bias.empty() || graph.float_constant(layer.inputs[1]) == nullptr) return false;

  builder.enter(layer.body);
  const Label label = graph.label(layer);
  for (size_t i = 0; i < bias.size(); ++i) bias[i] = other.adds ? bias[i] + numbers[i] : bias[i] * numbers[i];
  layer.inputs.resize(3);
  layer.inputs[2] = builder.constant(label.name + "_bias", Tensor::list(bias));
  if (other.multiplies) {
    const Tensor weight = graph.values[layer.inputs[1]].data;
    std::vector<float> scaled = weight.to_vector<float>();
    const size_t run = own.weight_axis == 0 ? scaled.size() / numbers.size() : 1;
    for (size_t i = 0; i < scaled.size(); ++i) scaled[i] *= numbers[i / run % numbers.size()];
    layer.inputs[1] = builder.constant(label.name + "_weight", spilled({weight.shape(), std::move(scaled)}));
  }
  layer.set(kFused, next.get<int64_t>(kFused));
  layer.absorbed.insert(layer.absorbed.end(), {label, graph.label(next)});
  layer.outputs = next.outputs;
  next.remove();
  return true;
}

}  // namespace

void fold_moved_constants(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    const Tensor* data = graph.float_constant(node.input(0));
    if (data == nullptr || node.outputs.size() != 1 || node.outputs[0] == kNone || uses.returned(node.outputs[0]))
      continue;
    Tensor result = moved(graph, node, *data);
    if (!result) continue;
    graph.values[node.outputs[0]].set_data(std::move(result));
    node.remove();
  }
}

void fold_into_convolutions(Graph& graph) {
  const Uses uses(graph);
  Builder builder(graph);
  for (Node& layer : graph.nodes) {
    if ((!layer.is("CONV_2D") && !layer.is("DEPTHWISE_CONV_2D")) || layer.outputs.size() != 1) continue;
    // A shared weight would be stored twice.
    if (layer.input(1) == kNone || uses.readers(layer.inputs[1]).size() != 1) continue;
    while (layer.outputs[0] != kNone) {
      const NodeId next = uses.only_reader(layer.outputs[0]);
      if (next == kNone || !fold(builder, layer, graph.nodes[next])) break;
    }
  }
}

}  // namespace bitwright::tflite_format
