#include "bitwright/plan/tails.h"

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

/// Past this, the smaller of two values that share 8 bits is left with fewer than 3.
constexpr float kMostRatio = 32;

struct Join {
  NodeId node;
  std::vector<ValueId> inputs;
};

/// The moves that read several quantized values and reach an output through moves only, from last to first.
std::vector<Join> tail_joins(const Graph& graph, const Format& format, const Plan& plan) {
  std::vector<bool> shown(graph.values.size());
  for (const Body& body : graph.bodies) {
    for (const ValueId id : body.outputs) shown[id] = true;
  }
  std::vector<Join> joins;
  for (NodeId id = graph.node_count() - 1; id >= 0; --id) {
    const Node& node = graph.nodes[id];
    if (std::ranges::none_of(node.outputs, [&](ValueId output) { return output != kNone && shown[output]; })) continue;
    const Traits traits = format.traits(graph, node);
    if (traits.kind != OpKind::Move) continue;
    Join join{id, {}};
    for (const int i : traits.all(node, Role::Data)) {
      shown[node.inputs[i]] = true;
      if (plan.id_at(Port::input(id, i)) != kNone) join.inputs.push_back(node.inputs[i]);
    }
    if (join.inputs.size() > 1) joins.push_back(std::move(join));
  }
  return joins;
}

/// 0 where it says nothing about the precision that is needed: an unseen value, zeros, or one constant to fill with.
float magnitude_of(const Value& value, const Stats& stats) {
  Range range;
  if (value.data) {
    if (value.data.size() > 1) range = block_ranges(value.data, {}).at(0);
  } else if (const auto seen = stats.values.find(value.name); seen != stats.values.end()) {
    range = seen->second.range;
  }
  return range.empty() ? 0 : range.magnitude();
}

/// Why a join's inputs cannot share a scale; empty if they can.
std::string mismatch_of(Join join, const Graph& graph, const Stats& stats) {
  const auto magnitude = [&](ValueId id) { return magnitude_of(graph.values[id], stats); };
  std::erase_if(join.inputs, [&](ValueId id) { return magnitude(id) == 0; });
  if (join.inputs.empty()) return "";
  const auto [small, large] = std::ranges::minmax(join.inputs, {}, magnitude);
  const float ratio = magnitude(large) / magnitude(small);
  if (ratio <= kMostRatio) return "";
  return fmt::format("it joins '{}' with '{}', which is {:.0f} times as large", graph.values[small].name,
                     graph.values[large].name, ratio);
}

}  // namespace

std::vector<ValueId> joined_values(const Graph& graph, const Format& format, const Plan& plan) {
  std::vector<ValueId> values;
  for (const Join& join : tail_joins(graph, format, plan)) {
    std::ranges::copy_if(join.inputs, std::back_inserter(values), [&](ValueId id) { return !graph.values[id].data; });
  }
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

std::vector<std::string> avoid_mixed_scales(Choices& choices, const Graph& graph, const Format& format,
                                            const Plan& plan, const Stats& stats) {
  if (choices.full_placement) return {};
  std::vector<std::string> notes;
  for (const Join& join : tail_joins(graph, format, plan)) {
    const std::string reason = mismatch_of(join, graph, stats);
    if (reason.empty()) continue;
    choices.nodes[join.node] = {std::string(kFloat), reason};
    notes.push_back(fmt::format("'{}' stays float, as {}", graph.label(graph.nodes[join.node]).name, reason));
  }
  return notes;
}

std::vector<std::string> mixed_scale_warnings(const Graph& graph, const Format& format, const Plan& plan,
                                              const Stats& stats) {
  std::vector<std::string> warnings;
  for (const Join& join : tail_joins(graph, format, plan)) {
    const std::string mismatch = mismatch_of(join, graph, stats);
    const Encoding* output = plan.encoding_at(Port::output(join.node, 0));
    if (mismatch.empty() || output == nullptr || output->scheme.bits > 8) continue;
    std::vector<std::string> parts;
    for (const ValueId id : join.inputs) {
      if (!graph.values[id].data) parts.push_back(graph.values[id].name);
    }
    warnings.push_back(
        fmt::format("8 bits are too few for '{}', as {}; try --precision int16, or keep them apart with --outputs {}",
                    graph.label(graph.nodes[join.node]).name, mismatch, bitwright::join(parts, ",")));
  }
  return warnings;
}

}  // namespace bitwright
