#include "bitwright/formats/onnx/integer_forms.h"

#include <cmath>
#include <numbers>
#include <set>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright::onnx_format {
namespace {

/// Reads a pattern backwards from its last node. A question about kNone or a null node has a negative answer.
class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph), uses_(graph) {}

  /// The node that writes `id`, if it is `op`. It is remembered until take().
  const Node* from(ValueId id, std::string_view op) {
    const Node* producer = producer_if(graph_, uses_, id, op);
    if (producer != nullptr) seen_.push_back(graph_.label(*producer));
    return producer;
  }
  std::vector<Label> take() { return std::exchange(seen_, {}); }

  /// NaN unless it is a float constant of one element, which adds no axes to what it meets.
  float number(ValueId id) const {
    const Tensor* data = graph_.float_constant(id);
    return data != nullptr && data->size() == 1 && data->rank() <= 1 ? data->values<float>()[0] : NAN;
  }
  bool is(ValueId id, double wanted) const { return std::abs(number(id) - wanted) <= 1e-4 * wanted; }

  /// The computed and the constant operand of a node with two, in either order.
  std::pair<ValueId, ValueId> with_constant(const Node* node) const {
    for (const int i : {1, 0}) {
      if (node != nullptr && graph_.float_constant(node->input(i)) != nullptr)
        return {node->input(1 - i), node->inputs[i]};
    }
    return {kNone, kNone};
  }

  /// The value of which `id` is the mean along the last axis.
  ValueId averaged(ValueId id) {
    const Node* mean = from(id, "ReduceMean");
    if (mean == nullptr || mean->input(0) == kNone || mean->get<int64_t>("keepdims", 1) == 0) return kNone;
    const Tensor* given = graph_.constant(mean->input(1));
    const Shape axes = given != nullptr ? given->to_vector<int64_t>() : mean->get<Shape>("axes");
    const bool is_last = axes == Shape{-1} || axes == Shape{graph_.values[mean->inputs[0]].rank() - 1};
    return is_last ? mean->inputs[0] : kNone;
  }

  ValueId squared(ValueId id) {
    if (const Node* power = from(id, "Pow")) return is(power->input(1), 2) ? power->input(0) : kNone;
    const Node* product = from(id, "Mul");
    return product != nullptr && product->input(0) == product->input(1) ? product->input(0) : kNone;
  }

  const Value& value(ValueId id) const { return graph_.values[id]; }

 private:
  const Graph& graph_;
  Uses uses_;
  std::vector<Label> seen_;
};

/// centred = x - mean(x); y = centred / sqrt(mean(centred^2) + epsilon) * gain + offset.
std::optional<Node> layer_norm_ending_in(Matcher& match, const Node& last) {
  if (!last.is("Add")) return std::nullopt;
  const auto [scaled, offset] = match.with_constant(&last);
  const auto [normalised, gain] = match.with_constant(match.from(scaled, "Mul"));
  const Node* quotient = match.from(normalised, "Div");
  const Node* root = quotient != nullptr ? match.from(quotient->input(1), "Sqrt") : nullptr;
  const Node* centre = root != nullptr ? match.from(quotient->input(0), "Sub") : nullptr;
  if (centre == nullptr || centre->input(0) == kNone) return std::nullopt;
  const auto [variance, epsilon] = match.with_constant(match.from(root->input(0), "Add"));
  const ValueId x = centre->inputs[0];
  if (!(match.number(epsilon) >= 0) || match.squared(match.averaged(variance)) != quotient->inputs[0] ||
      match.averaged(centre->input(1)) != x || match.value(x).rank() < 1) {
    return std::nullopt;
  }
  const Shape row{match.value(x).shape.value().back().size};
  if (match.value(gain).data.shape() != row || match.value(offset).data.shape() != row) return std::nullopt;
  return Node{"LayerNormalization", {x, gain, offset}, {}, {{"epsilon", match.number(epsilon)}}};
}

/// The x for which `id` is 1 + Erf(x / sqrt(2)).
ValueId gated(Matcher& match, ValueId id) {
  const auto [error_function, one] = match.with_constant(match.from(id, "Add"));
  const Node* erf = match.is(one, 1) ? match.from(error_function, "Erf") : nullptr;
  if (erf == nullptr) return kNone;
  if (const Node* quotient = match.from(erf->input(0), "Div")) {
    return match.is(quotient->input(1), std::numbers::sqrt2) ? quotient->input(0) : kNone;
  }
  const auto [x, factor] = match.with_constant(match.from(erf->input(0), "Mul"));
  return match.is(factor, 1 / std::numbers::sqrt2) ? x : kNone;
}

std::optional<Node> gelu_ending_in(Matcher& match, const Node& last) {
  for (const int side : {0, 1}) {
    match.take();
    const Node* inner = last.is("Mul") ? match.from(last.input(side), "Mul") : nullptr;
    if (inner == nullptr) continue;
    std::vector factors{inner->input(0), inner->input(1), last.input(1 - side)};
    if (std::erase_if(factors, [&](ValueId id) { return match.is(id, 0.5); }) != 1) continue;
    for (const int i : {0, 1}) {
      if (factors[i] != kNone && gated(match, factors[1 - i]) == factors[i]) return Node{"Gelu", {factors[i]}};
    }
  }
  return std::nullopt;
}

Graph fused(Graph graph, int64_t least_opset, std::optional<Node> (*ending_in)(Matcher&, const Node&)) {
  if (graph.opsets[""] < least_opset) return graph;
  Matcher match(graph);
  for (Node& node : graph.nodes) {
    const std::optional<Node> whole = ending_in(match, node);
    std::vector<Label> parts = match.take();
    if (!whole) continue;
    parts.push_back(graph.label(node));
    node.absorbed.insert(node.absorbed.end(), parts.begin(), parts.end());
    node.op = whole->op;
    node.inputs = whole->inputs;
    node.attributes = whole->attributes;
  }
  return tidy(std::move(graph));
}

/// Whether a constant is only moved and added on its way into Softmaxes. It may first be multiplied, as it is by the
/// zeros and ones of a mask.
bool only_masks(const Graph& graph, const Uses& uses, ValueId constant) {
  std::vector pending{constant};
  std::set seen{constant};
  bool ends_in_softmax = false;
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (uses.returned(id)) return false;
    for (const Use& use : uses.readers(id)) {
      const Node& node = graph.nodes[use.node];
      const Traits own = traits(graph, node);
      ends_in_softmax = ends_in_softmax || node.is("Softmax");
      if (node.is("Softmax") || own.roles[use.index] == Role::ShapeOnly) continue;
      const bool moves = own.kind == OpKind::Move && own.roles[use.index] == Role::Data;
      if (!moves && !own.adds && (!own.multiplies || id != constant)) return false;
      std::ranges::copy_if(node.outputs, std::back_inserter(pending),
                           [&](ValueId output) { return output != kNone && seen.insert(output).second; });
    }
  }
  return ends_in_softmax;
}

}  // namespace

Graph fuse_layer_norms(Graph graph) { return fused(std::move(graph), 17, layer_norm_ending_in); }

Graph fuse_gelus(Graph graph) { return fused(std::move(graph), 20, gelu_ending_in); }

Graph soften_masks(Graph graph, float value, std::vector<std::string>& notes) {
  constexpr float kMask = -9999;  // the first BERT adds -10000
  const Uses uses(graph);
  const auto masks = [&](float x) { return x < std::min(kMask, value); };
  size_t count = 0;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Tensor* data = graph.float_constant(id);
    if (data == nullptr || std::ranges::none_of(data->values<float>(), masks) || !only_masks(graph, uses, id)) continue;
    std::vector<float> softer = data->to_vector<float>();
    std::ranges::replace_if(softer, masks, value);
    graph.values[id].set_data(Tensor(data->shape(), std::move(softer)));
    ++count;
  }
  if (count > 0)
    notes.push_back(fmt::format("attention masks now add {}, so that integers can hold the scores", value));
  return graph;
}

}  // namespace bitwright::onnx_format
