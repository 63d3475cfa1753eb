#include "bitwright/algorithms/output_losses.h"

#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

using training::op;
using training::Term;

/// Softens both sides, so that the classes behind the first count too (Hinton et al. 2015).
constexpr float kTemperature = 2;
constexpr float kLeastProbability = 1e-30F;

/// The Softmax or LogSoftmax whose elements `output` holds, in their order.
std::optional<Node> softmax_behind(Term output) {
  const Graph& graph = output.builder->graph();
  const Uses uses(graph);
  for (NodeId id = uses.producer(output.id); id != kNone;) {
    const Node& node = graph.nodes[id];
    if (node.is("Softmax") || node.is("LogSoftmax")) return node;
    const auto passing = {"FakeQuantize", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"};
    if (std::ranges::count(passing, node.op) == 0) break;
    id = uses.producer(node.inputs[0]);
  }
  return std::nullopt;
}

Term as_rows(Term x, int64_t classes) { return reshape(x, {-1, classes}); }

Term divergence(Term logits, Term expected_logits, int64_t axis) {
  const Term found = op("LogSoftmax", {logits / kTemperature}, {{"axis", axis}});
  const Term expected = op("LogSoftmax", {expected_logits / kTemperature}, {{"axis", axis}});
  return mean(sum(op("Exp", {expected}) * (expected - found), {axis})) * (kTemperature * kTemperature);
}

}  // namespace

std::vector<bool> after_selection(const Graph& graph) {
  std::vector<bool> rounded(graph.values.size());  // follows a layer
  std::vector<bool> selected(graph.values.size());
  for (const Node& node : graph.nodes) {
    const auto reads = [&](const std::vector<bool>& marked) {
      return std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNone && marked[id]; });
    };
    const bool is_layer = node.is("Conv") || node.is("Gemm") || node.is("MatMul");
    const bool selects = node.is("NonMaxSuppression") || node.is("NonZero") || node.is("Compress") || node.is("Unique");
    for (const ValueId id : node.outputs) {
      if (id == kNone) continue;
      rounded[id] = is_layer || (reads(rounded) && !node.is("Shape"));
      selected[id] = reads(selected) || (selects && reads(rounded));
    }
  }
  return selected;
}

double mean_square(const Tensor& tensor) {
  double sum = 0;
  for (const double value : tensor.values<float>()) sum += value * value;
  return sum / static_cast<double>(std::max<int64_t>(tensor.size(), 1));
}

Term distance(Term found, Term expected, double energy, int64_t classes, float common_share) {
  if (const std::optional<Node> softmax = softmax_behind(found)) {
    const Term logits{found.builder, softmax->inputs[0]};
    if (softmax->is("Softmax")) expected = op("Log", {op("Max", {expected, expected.scalar(kLeastProbability)})});
    return divergence(logits, reshape_like(expected, logits), softmax->get<int64_t>("axis", -1));
  }
  if (classes > 0) return divergence(as_rows(found, classes), as_rows(expected, classes), 1);
  Term difference = found - expected;
  if (common_share < 1) difference = difference - mean(difference, {-1}, true) * (1 - common_share);
  return mean(difference * difference) / (energy > 0 ? static_cast<float>(energy) : 1);
}

Term label_loss(Term found, Term marks, int64_t classes) {
  if (const std::optional<Node> softmax = softmax_behind(found)) found.id = softmax->inputs[0];
  return -mean(sum(marks * op("LogSoftmax", {as_rows(found, classes)}), {1}));
}

}  // namespace bitwright
