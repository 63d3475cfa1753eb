#include "bitwright/plan/roundings.h"

#include "bitwright/plan/apply.h"

namespace bitwright {
namespace {

using Floats = std::vector<float>;

Range limits_of_output(const Node& node, const Traits& traits, const std::vector<Range>& limits) {
  if (is_conversion(node)) return limits[node.inputs[0]];
  if (is_rounding(node)) return limits[node.inputs[0]].clamped(rounding_limits(node));
  if (traits.kind != OpKind::Move && traits.kind != OpKind::Clamp) return traits.clamp;
  Range moved{0, 0};
  for (const int i : traits.all(node, Role::Data)) moved = moved.hull(limits[node.inputs[i]]);
  return moved.clamped(traits.clamp);
}

}  // namespace

Node rounding(ValueId from, ValueId to, const Encoding& encoding, Range limits) {
  Node node{.op = "Round", .inputs = {from}, .outputs = {to}, .domain = "bitwright"};
  set_rounding(node, encoding, limits);
  return node;
}

bool is_rounding(const Node& node) { return node.domain == "bitwright" && node.op == "Round"; }

Encoding rounding_encoding(const Node& node) {
  return {Scheme::of(static_cast<DType>(node.get<int64_t>("type"))), node.get<Floats>("scale"),
          node.get<std::vector<int64_t>>("zero_point")};
}

Range rounding_limits(const Node& node) { return {node.get<float>("min"), node.get<float>("max")}; }

void set_rounding(Node& node, const Encoding& encoding, Range limits) {
  node.attributes = {{"type", static_cast<int64_t>(encoding.scheme.type)},
                     {"scale", encoding.scale},
                     {"zero_point", encoding.zero_point},
                     {"min", limits.min},
                     {"max", limits.max}};
}

Range in_steps(Range range, float scale) { return {std::rint(range.min / scale), std::rint(range.max / scale)}; }

bool reaches(const Encoding& encoding, Range range) {
  return encoding.steps().hull(in_steps(range, encoding.scale.at(0))) == encoding.steps();
}

std::vector<Range> value_limits(const Graph& graph, const Format& format) {
  std::vector<Range> limits(graph.values.size(), Range::unbounded());
  for (const Node& node : graph.nodes) {
    const Range own = limits_of_output(node, format.traits(graph, node), limits);
    for (const ValueId id : node.outputs) {
      if (id == kNone) continue;
      limits[id] = own;
      const std::optional<Encoding>& encoding = graph.values[id].encoding;
      if (!encoding || encoding->scale.size() != 1) continue;
      const float scale = encoding->scale[0];
      const Range steps = in_steps(own, scale).clamped(encoding->steps());
      limits[id] = {steps.min * scale, steps.max * scale};
    }
  }
  return limits;
}

std::vector<NodeId> last_roundings(const Graph& graph, const Format& format) {
  std::vector<NodeId> last(graph.values.size(), kNone);
  const auto scale_of = [&](NodeId id) { return id == kNone ? Floats{} : graph.nodes[id].get<Floats>("scale"); };
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const Traits traits = format.traits(graph, node);
    const std::vector<int> inputs = traits.all(node, Role::Data);
    NodeId own = is_rounding(node) ? id : kNone;
    if ((traits.kind == OpKind::Move || traits.kind == OpKind::Clamp) && !inputs.empty()) {
      const NodeId first = last[node.inputs[inputs[0]]];
      const auto agrees = [&](int i) { return scale_of(last[node.inputs[i]]) == scale_of(first); };
      if (std::ranges::all_of(inputs, agrees)) own = first;
    }
    for (const ValueId output : node.outputs) {
      if (output != kNone) last[output] = own;
    }
  }
  return last;
}

bool spares_top_bit(const Encoding& encoding, Range limits) {
  if (encoding.scale.size() != 1 || is_signed(encoding.scheme.type)) return false;
  const float highest = in_steps(limits, encoding.scale[0]).max + static_cast<float>(encoding.zero_point[0]);
  return 2 * highest < static_cast<float>(encoding.scheme.highest());
}

}  // namespace bitwright
