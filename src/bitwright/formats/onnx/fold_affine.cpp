#include <algorithm>
#include <cmath>

#include "bitwright/formats/onnx/layer_constants.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

struct Layer {
  ChannelLayout layout;
  int64_t channels = 0;
  int rank = 0;          ///< Of the output; the least that it can be if that is not known.
  int channel_axis = 1;  ///< Of the output.
  bool takes_bias = true;
};

/// y = scale * x + shift, per channel.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;

  explicit Affine(int64_t channels) : scale(channels, 1), shift(channels, 0) {}

  Affine then(const Affine& next) const {
    Affine both = *this;
    for (size_t c = 0; c < scale.size(); ++c) {
      both.scale[c] *= next.scale[c];
      both.shift[c] = shift[c] * next.scale[c] + next.shift[c];
    }
    return both;
  }

  bool fits_in_floats() const {
    const auto fits = [](double value) { return std::abs(value) <= std::numeric_limits<float>::max(); };
    return std::ranges::all_of(scale, fits) && std::ranges::all_of(shift, fits);
  }
};

std::optional<Layer> layer_of(const Graph& graph, const Uses& uses, const Node& node) {
  const bool convolves = node.is("Conv") || node.is("ConvTranspose");
  if ((!convolves && !node.is("Gemm") && !node.is("MatMul")) || node.input(0) == kNone) return std::nullopt;
  const std::optional<Shape> weight = constant_shape(graph, uses, node.input(1));
  if (!weight || element_count(*weight) == 0) return std::nullopt;
  if (node.is("MatMul") && node.inputs.size() != 2) return std::nullopt;
  if (convolves ? weight->size() < 3 : weight->size() != 2) return std::nullopt;

  Layer layer{.rank = static_cast<int>(weight->size())};
  if (node.is("ConvTranspose")) layer.layout = {1, node.get<int64_t>("group", 1)};
  if (!convolves) layer.layout.axis = node.get<int64_t>("transB") != 0 ? 0 : 1;
  if (node.is("MatMul")) {
    layer.rank = std::max(graph.values[node.inputs[0]].rank(), 1);
    layer.channel_axis = layer.rank - 1;
    layer.takes_bias = layer.rank == 2;
  }
  if (layer.layout.groups < 1 || weight->front() % layer.layout.groups != 0) return std::nullopt;
  layer.channels = (*weight)[layer.layout.axis] * layer.layout.groups;

  if (node.get("beta", 1.0F) != 1) return std::nullopt;
  if (node.input(2) != kNone && constant_shape(graph, uses, node.input(2)) != Shape{layer.channels})
    return std::nullopt;
  return layer;
}

/// A number per channel, if the constant varies along no other axis and does not enlarge the layer's output.
std::optional<std::vector<double>> per_channel(const Tensor* constant, const Layer& layer) {
  if (constant == nullptr || constant->rank() > layer.rank) return std::nullopt;
  if (constant->size() == 1) return std::vector<double>(layer.channels, constant->values<float>()[0]);
  const int axis = layer.channel_axis - (layer.rank - constant->rank());
  if (axis < 0 || constant->shape()[axis] != layer.channels || constant->size() != layer.channels) return std::nullopt;
  return constant->to_vector<double>();
}

std::optional<Affine> batch_norm_affine(const Graph& graph, const Node& node, const Layer& layer) {
  if (layer.channel_axis != 1 || node.get<int64_t>("training_mode") != 0) return std::nullopt;
  std::vector<std::span<const float>> operands;
  for (size_t i = 1; i <= 4; ++i) {
    const Tensor* operand = graph.float_constant(node.input(i));
    if (operand == nullptr || operand->size() != layer.channels) return std::nullopt;
    operands.push_back(operand->values<float>());
  }
  const auto [gamma, beta, mean, variance] = std::tie(operands[0], operands[1], operands[2], operands[3]);
  const double epsilon = node.get("epsilon", 1e-5F);
  Affine affine(layer.channels);
  for (int64_t c = 0; c < layer.channels; ++c) {
    affine.scale[c] = gamma[c] / std::sqrt(variance[c] + epsilon);
    affine.shift[c] = beta[c] - mean[c] * affine.scale[c];
  }
  return affine;
}

/// What `node` does to `x`, if that is affine per channel.
std::optional<Affine> affine_of(const Graph& graph, const Node& node, ValueId x, const Layer& layer) {
  if (node.outputs.size() != 1 || node.outputs[0] == kNone) return std::nullopt;
  if (node.is("BatchNormalization")) return batch_norm_affine(graph, node, layer);
  const bool x_first = node.input(0) == x;
  if (!node.is("Mul") && !node.is("Add") && !node.is("Sub") && !(node.is("Div") && x_first)) return std::nullopt;
  const auto numbers = per_channel(graph.float_constant(node.input(x_first ? 1 : 0)), layer);
  if (!numbers) return std::nullopt;

  Affine affine(layer.channels);
  (node.is("Mul") || node.is("Div") ? affine.scale : affine.shift) = *numbers;
  if (node.is("Div")) {
    for (double& factor : affine.scale) factor = 1 / factor;
  } else if (node.is("Sub")) {
    for (double& number : x_first ? affine.shift : affine.scale) number = -number;
  }
  return affine;
}

/// The affine nodes after a layer, and all that they and the layer's bias do together.
struct Chain {
  std::vector<NodeId> nodes;
  Affine affine;
  ValueId output;
};

Chain follow(const Graph& graph, const Uses& uses, const Node& node, const Layer& layer) {
  Chain chain{.affine = Affine(layer.channels), .output = node.outputs[0]};
  if (node.input(2) != kNone) std::ranges::copy(constant_reals(graph, uses, node.input(2)), chain.affine.shift.begin());
  for (NodeId next = uses.only_reader(chain.output); next != kNone; next = uses.only_reader(chain.output)) {
    const std::optional<Affine> step = affine_of(graph, graph.nodes[next], chain.output, layer);
    if (!step) break;
    Affine longer = chain.affine.then(*step);
    if (!longer.fits_in_floats()) break;
    chain.nodes.push_back(next);
    chain.affine = std::move(longer);
    chain.output = graph.nodes[next].outputs[0];
  }
  return chain;
}

/// A MatMul that cannot become a Gemm has no bias, so one Add of the chain stays to hold it.
void keep_as_bias(Builder& builder, NodeId id, ValueId product, Tensor bias, ValueId output) {
  Node& add = builder.graph().nodes[id];
  builder.enter(add.body);
  add.op = "Add";
  add.inputs = {product, builder.constant(builder.graph().label(add).name + "_bias", std::move(bias))};
  add.outputs = {output};
}

void absorb(Builder& builder, const Uses& uses, NodeId id, const Layer& layer, Chain chain) {
  Graph& graph = builder.graph();
  const auto first_shift = std::ranges::find_if(
      chain.nodes, [&](NodeId next) { return !graph.nodes[next].is("Mul") && !graph.nodes[next].is("Div"); });
  const bool biased = first_shift != chain.nodes.end() || graph.nodes[id].input(2) != kNone;
  const NodeId kept = biased && !layer.takes_bias ? *first_shift : kNone;
  std::erase(chain.nodes, kept);
  if (chain.nodes.empty() || !scale_weight(builder, uses, id, layer.layout, chain.affine.scale)) return;

  Node& node = graph.nodes[id];
  node.name = graph.label(node).name;  // Without one it would go by its output's name, which changes.
  Tensor bias = Tensor::list(chain.affine.shift).cast(DType::Float32);
  if (kept != kNone) {
    keep_as_bias(builder, kept, node.outputs[0], std::move(bias), chain.output);
  } else {
    if (biased) set_constant_input(builder, uses, {id, 2}, std::move(bias));
    if (biased && node.is("MatMul")) {
      node.absorbed.push_back(graph.label(node));
      node.op = "Gemm";
    }
    node.outputs = {chain.output};
  }
  for (const NodeId next : chain.nodes) {
    node.absorbed.push_back(graph.label(graph.nodes[next]));
    std::ranges::copy(graph.nodes[next].absorbed, std::back_inserter(node.absorbed));
    graph.nodes[next].remove();
  }
}

}  // namespace

Graph fold_affine(Graph graph) {
  const Uses uses(graph);
  Builder builder(graph);
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = graph.nodes[id];
    if (node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
    if (const std::optional<Layer> layer = layer_of(graph, uses, node)) {
      absorb(builder, uses, id, *layer, follow(graph, uses, node, *layer));
    }
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
