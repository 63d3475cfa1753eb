#include "bitwright/algorithms/fold_learned.h"

#include "bitwright/algorithms/fold_constants.h"
#include "bitwright/formats/onnx/rewrites.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/numerics/blocks.h"

namespace bitwright {
namespace {

/// PyTorch's fused layers divide by a batch norm's factors and then apply them, which cancels but for float32's error.
constexpr double kCancelled = 1e-6;

/// One that is one-sided or coarse shapes what the model computes, and is more than noise.
bool is_only_noise(const Node& node) {
  constexpr float kLeastSteps = 127;
  const Range steps = in_steps(rounding_limits(node), std::ranges::max(rounding_encoding(node).scale));
  return steps.min < 0 && steps.max > 0 && steps.max - steps.min >= kLeastSteps;
}

/// The roundings in each unbranched run of nodes after a layer whose other operands are constants. A sum or a product
/// with a constant that has a grid of its own ends the run, as it was trained to be an integer op.
std::vector<NodeId> roundings_after_layers(const Learned& learned) {
  const Graph& graph = learned.graph;
  const Uses uses(graph);
  std::vector<NodeId> found;
  const auto next_of = [&](const Node& node) {
    return node.outputs.size() == 1 && node.outputs[0] != kNone ? uses.only_reader(node.outputs[0]) : kNone;
  };
  for (const Node& layer : graph.nodes) {
    if (onnx_format::traits(graph, layer).kind != OpKind::Layer) continue;
    std::vector<NodeId> passed;
    for (NodeId id = next_of(layer); id != kNone; id = next_of(graph.nodes[id])) {
      const Node& node = graph.nodes[id];
      if (is_rounding(node) && is_only_noise(node)) {
        passed.push_back(id);
        continue;
      }
      const Traits traits = onnx_format::traits(graph, node);
      const auto constants =
          std::ranges::count_if(node.inputs, [&](ValueId v) { return graph.constant(v) != nullptr; });
      const bool has_grid = std::ranges::any_of(node.inputs, [&](ValueId v) { return learned.grids.contains(v); });
      if (traits.kind != OpKind::Other || constants == 0 || constants + 1 != std::ssize(node.inputs)) break;
      if (has_grid && (traits.adds || traits.multiplies)) break;
      std::ranges::move(std::exchange(passed, {}), std::back_inserter(found));
    }
  }
  return found;
}

Graph folded_without(Graph graph, const std::vector<NodeId>& roundings) {
  std::unordered_map<ValueId, ValueId> replacements;
  for (const NodeId id : roundings) replacements[graph.nodes[id].outputs[0]] = graph.nodes[id].inputs[0];
  replace_reads(graph, replacements);
  return onnx_format::fold_into_layers(tidy(std::move(graph)));
}

/// What each channel of `before` was multiplied by.
std::vector<double> factors_between(const Tensor& before, const Tensor& after, int axis) {
  std::vector<double> products(before.shape()[axis]);
  std::vector<double> squares(products.size());
  const std::span<const float> a = before.values<float>();
  const std::span<const float> b = after.values<float>();
  for_each_run(before.shape(), Granularity::per_channel(axis), [&](int64_t first, int64_t count, int64_t channel) {
    for (int64_t i = first; i < first + count; ++i) {
      products[channel] += static_cast<double>(a[i]) * b[i];
      squares[channel] += static_cast<double>(a[i]) * a[i];
    }
  });
  std::ranges::transform(products, squares, products.begin(), [](double product, double square) {
    return product == 0 || std::abs(product / square - 1) < kCancelled ? 1 : product / square;
  });
  return products;
}

/// False if no scales give the steps of `before` to the folded weight.
bool follow_fold(Learned& learned, ValueId weight, const Tensor& before, int axis) {
  Encoding& grid = learned.grids.at(weight);
  const Value& value = learned.graph.values[weight];
  if (value.data == before) return true;
  if (axis < 0) return false;
  const std::vector<double> factors = factors_between(before, value.data, axis);
  if (std::ranges::count(factors, 1) == std::ssize(factors)) return true;
  if (!grid.scheme.granularity.per_tensor() && grid.scheme.granularity.channel_axis() != axis) return false;
  grid.scheme.granularity = Granularity::per_channel(axis);
  grid.scale.resize(factors.size(), float{grid.scale[0]});
  for (size_t c = 0; c < factors.size(); ++c) {
    grid.scale[c] = std::max(static_cast<float>(grid.scale[c] * std::abs(factors[c])), 0x1p-60F);
  }
  learned.ledger.rescaled.push_back(value.name);
  return true;
}

}  // namespace

Learned fold_learned(Learned learned, const Workers& workers) {
  learned.graph = fold_constants(std::move(learned.graph), workers);
  learned.split_constants();
  const Graph before = learned.graph;
  std::vector<NodeId> dropped = roundings_after_layers(learned);
  learned.graph = folded_without(before, dropped);
  const Uses uses(learned.graph);
  if (std::erase_if(dropped, [&](NodeId id) { return uses.used(before.nodes[id].inputs[0]); }) > 0) {
    learned.graph = folded_without(before, dropped);
  }
  for (const NodeId id : dropped) {
    learned.ledger.lost["they lay between a layer and what is folded into it"].push_back(
        before.values[before.nodes[id].inputs[0]].name);
  }
  for (const Node& node : learned.graph.nodes) {
    const Traits traits = onnx_format::traits(learned.graph, node);
    const ValueId weight = node.input(1);
    if (traits.kind != OpKind::Layer || !learned.grids.contains(weight)) continue;
    if (follow_fold(learned, weight, before.values[weight].data, traits.weight_axis)) continue;
    learned.grids.erase(weight);
    learned.ledger.lost["their scales do not lie along the output channels"].push_back(before.values[weight].name);
  }
  return learned;
}

}  // namespace bitwright
