#include "bitwright/api/spell_roundings.h"

#include "bitwright/api/narrow_activations.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/learned.h"

namespace bitwright {

Graph roundings_as_clamps(Graph graph, const Target& target) {
  Builder builder(graph);
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    if (!is_rounding(graph.nodes[id])) continue;
    const Node node = std::exchange(graph.nodes[id], Node{});
    builder.enter(node.body);
    add_clamp(builder, target, node.inputs[0], node.outputs[0], rounding_limits(node));
  }
  return tidy(std::move(graph));
}

Graph spell_roundings(Graph typed, const Format& format, const Target& target) {
  const std::vector<Range> limits = value_limits(typed, format);
  const Uses uses(typed);
  Builder builder(typed);
  std::unordered_map<ValueId, ValueId> replacements;
  const NodeId count = typed.node_count();
  for (NodeId id = 0; id < count; ++id) {
    if (!is_rounding(typed.nodes[id])) continue;
    const Node node = std::exchange(typed.nodes[id], Node{});
    builder.enter(node.body);
    ValueId from = node.inputs[0];
    const ValueId to = node.outputs[0];
    const Encoding encoding = rounding_encoding(node);
    const bool is_held = typed.values[from].encoding && typed.values[from].encoding->same_meaning(encoding);
    if (needs_clamp(encoding, rounding_limits(node), limits[from])) {
      if (!is_held) {
        const ValueId raw = builder.add_like(to, "_unclamped");
        builder.add(conversion(std::exchange(from, raw), raw));
      }
      add_clamp(builder, target, from, to, rounding_limits(node));
    } else if (is_held && !uses.returned(to)) {
      replacements[to] = from;
    } else if (const NodeId producer = uses.producer(from);
               is_held && uses.only_reader(from) == id && producer != kNone && !typed.nodes[producer].op.empty()) {
      std::ranges::replace(typed.nodes[producer].outputs, from, to);
    } else {
      builder.add(conversion(from, to));
    }
  }
  replace_reads(typed, replacements);
  return tidy(std::move(typed));
}

}  // namespace bitwright
