#include "bitwright/plan/placement.h"

#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/plan/ends.h"
#include "bitwright/plan/roundings.h"

namespace bitwright {
namespace {

void leave_float(Placed& placed, std::string reason) {
  placed.decision = {std::string(kFloat), std::move(reason)};
  placed.precision = nullptr;
}

bool may_be_real(const Value& value) { return is_float(value.dtype) || value.dtype == DType::Unknown; }

bool touches_reals(const Graph& graph, const Node& node, const Traits& traits) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[i];
    if (id != kNone && traits.roles[i] != Role::ShapeOnly && may_be_real(graph.values[id])) return true;
  }
  return std::ranges::any_of(node.outputs, [&](ValueId id) { return id != kNone && may_be_real(graph.values[id]); });
}

std::string operand_obstacle(const Graph& graph, const Node& node, const Traits& traits) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNone || traits.roles[i] == Role::Other || traits.roles[i] == Role::ShapeOnly) continue;
    const Value& value = graph.values[node.inputs[i]];
    if (value.dtype != DType::Float32) return fmt::format("its input is {}, not float32", to_text(value.dtype));
    if (!value.data) continue;
    const ValueExtent extent = extent_of(value.data.values<float>());
    set_aside(value.data);
    if (extent.has_nan) throw error("the constant '{}' holds NaN; the model is broken as it is", value.name);
    if (extent.has_infinity || extent.range.magnitude() > kMaskMagnitude) {
      return fmt::format("its constant '{}' holds infinite or huge values", value.name);
    }
  }
  return "";
}

bool takes(const Precision& precision, const Node& node, const Traits& traits) {
  return precision.ops.empty() || !traits.weighted() || std::ranges::count(precision.ops, qualified_op(node)) > 0;
}

/// Why a node cannot have its precision, whatever its neighbours do; empty if it can.
std::string obstacle_of(const Graph& graph, const Node& node, const Placed& placed, const Choices& choices) {
  const Traits& traits = placed.traits;
  if (is_float(placed.precision->weights.type)) return "";
  if (!traits.obstacle.empty()) return traits.obstacle;
  if (!takes(*placed.precision, node, traits)) {
    return fmt::format("the target has no {} kernel for it", placed.precision->name);
  }
  if (!placed.integer()) {
    if (!traits.weighted() && traits.table_slot < 0) {
      return fmt::format("{} quantizes only weights", placed.precision->name);
    }
    return operand_obstacle(graph, node, traits);
  }
  if (placed.rule == nullptr) return "the target has no integer kernel for it";
  if (const DType type = placed.precision->activations->type; !placed.rule->has(type)) {
    return fmt::format("the target has no {} kernel for it", to_text(type));
  }
  if (placed.rule->when == OpRule::When::Full && !choices.full_placement) {
    const bool clamps = traits.kind == OpKind::Clamp;
    return fmt::format("{}; --placement full includes it",
                       clamps ? "no integer kernel absorbs it" : "it loses too much as integers");
  }
  const auto narrow = [&](int64_t channels) { return channels < placed.rule->min_channels && channels % 8 != 0; };
  if (traits.kind == OpKind::Layer && (narrow(traits.input_channels) || narrow(traits.output_channels))) {
    return "it has too few channels for the target's integer kernels";
  }
  return operand_obstacle(graph, node, traits);
}

Placed place_alone(const Graph& graph, NodeId id, const Format& format, const Target& target, const Choices& choices) {
  const Node& node = graph.nodes[id];
  Placed placed{.traits = format.traits(graph, node), .decision = choices.nodes[id], .rule = target.rule(node)};
  if (!touches_reals(graph, node, placed.traits)) {
    placed.decision = {std::string(kNoPrecision), "it computes no real numbers"};
  } else if (placed.decision.quantized()) {
    placed.precision = &target.precision(placed.decision.precision);
    if (placed.traits.table_slot >= 0 && !placed.precision->tables.empty() && !choices.full_placement) {
      placed.precision = &target.precision(placed.precision->tables);
    }
    // One precision may pass a node on to a second, and that to a third.
    for (size_t step = 0; step < target.precisions.size(); ++step) {
      if (takes(*placed.precision, node, placed.traits) || placed.precision->otherwise.empty()) break;
      placed.precision = &target.precision(placed.precision->otherwise);
    }
    placed.decision.precision = placed.precision->name;
    if (auto obstacle = obstacle_of(graph, node, placed, choices); !obstacle.empty()) leave_float(placed, obstacle);
  }
  return placed;
}

void absorb_clamps(const Graph& graph, const Uses& uses, const Choices& choices, std::vector<Placed>& all) {
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    Placed& placed = all[id];
    if (!placed.integer() || placed.absorbed || placed.rule->fuses.empty()) continue;
    const NodeId next = uses.only_reader(graph.nodes[id].outputs.at(0));
    if (next == kNone || all[next].traits.kind != OpKind::Clamp || !choices.nodes[next].quantized()) continue;
    const Range clamp = all[next].traits.clamp;
    // Saturation can stand in for a clamp only if zero, which every encoding holds, lies inside it.
    if (clamp.min > 0 || clamp.max < 0 || std::ranges::count(placed.rule->fuses, graph.nodes[next].op) == 0) continue;
    placed.clamp = next;
    all[next].absorbed = true;
    all[next].decision = placed.decision;
    all[next].precision = placed.precision;
  }
}

/// Also the clamp that it had absorbed.
void leave_float_with_clamp(std::vector<Placed>& all, NodeId id, const std::string& reason) {
  leave_float(all[id], reason);
  if (all[id].clamp == kNone) return;
  Placed& clamp = all[std::exchange(all[id].clamp, kNone)];
  clamp.absorbed = false;
  leave_float(clamp, reason);
}

/// For each node, whether it is a large layer, or one follows it.
std::vector<bool> before_large_layers(const Graph& graph, const std::vector<Placed>& all) {
  std::vector<bool> large;
  for (NodeId id = 0; id < graph.node_count(); ++id)
    large.push_back(is_large_layer(graph, graph.nodes[id], all[id].traits));
  std::vector<bool> before = beyond(graph, large, false);
  for (size_t id = 0; id < large.size(); ++id) before[id] = before[id] || large[id];
  return before;
}

/// A tiny layer after the last large one, whose input is float anyway, is decoding: as integers it would only round.
void leave_tiny_tails(const Graph& graph, std::vector<Placed>& all) {
  const std::vector<bool> in_body = before_large_layers(graph, all);
  if (std::ranges::count(in_body, true) == 0) return;
  std::vector<bool> after_layer(graph.values.size());
  std::vector<bool> from_float(graph.values.size());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const Traits& traits = all[id].traits;
    const bool follows_layer =
        std::ranges::any_of(node.inputs, [&](ValueId v) { return v != kNone && after_layer[v]; });
    const bool reads_floats = std::ranges::all_of(traits.all(node, Role::Data), [&](int i) {
      return from_float[node.inputs[i]] || graph.constant(node.inputs[i]) != nullptr;
    });
    if (all[id].integer() && traits.kind == OpKind::Layer && !in_body[id] && follows_layer && reads_floats) {
      leave_float_with_clamp(all, id, "it is a tiny layer among the float nodes at the model's end");
    }
    for (const ValueId value : node.outputs) {
      if (value == kNone) continue;
      after_layer[value] = follows_layer || traits.weighted();
      from_float[value] = !all[id].integer() || (traits.kind == OpKind::Move && reads_floats);
    }
  }
}

void keep_linked(const Graph& graph, const Choices& choices, std::vector<Placed>& all) {
  const auto is_anchor = [&](const Placed& placed) {
    return !placed.absorbed && placed.rule->when == OpRule::When::Always && placed.traits.weighted();
  };
  const auto data_inputs = [&](NodeId id) {
    std::vector<ValueId> inputs;
    for (size_t i = 0; i < graph.nodes[id].inputs.size(); ++i) {
      if (all[id].traits.roles[i] == Role::Data) inputs.push_back(graph.nodes[id].inputs[i]);
    }
    return inputs;
  };
  // Marks the values on the far side of each node that is an anchor or has a marked value on its near side.
  const auto sweep = [&](const std::map<ValueId, DType>& ends, bool forward) {
    std::vector<bool> marked(graph.values.size());
    for (const auto& [value, type] : ends) marked[value] = is_integer(type);
    std::vector<bool> linked(all.size());
    for (NodeId step = 0; step < graph.node_count(); ++step) {
      const NodeId id = forward ? step : graph.node_count() - 1 - step;
      if (!all[id].integer()) continue;
      std::vector<ValueId> near = data_inputs(id);
      std::vector<ValueId> far = graph.nodes[id].outputs;
      if (!forward) std::swap(near, far);
      linked[id] = is_anchor(all[id]) || is_rounding(graph.nodes[id]) ||
                   std::ranges::any_of(near, [&](ValueId v) { return v != kNone && marked[v]; });
      // A dense layer that writes floats gains nothing from integer neighbours after it. In a transformer they are
      // residual sums and attention, which one range per tensor would ruin.
      const bool ends_chain = forward && !all[id].absorbed && all[id].rule->float_output && all[id].traits.dense();
      for (const ValueId value : far) {
        if (value != kNone && linked[id] && !ends_chain) marked[value] = true;
      }
    }
    return linked;
  };

  const std::vector<bool> fed = sweep(choices.input_types, true);
  const std::vector<bool> feeding = sweep(choices.output_types, false);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Placed& placed = all[id];
    if (!placed.integer() || placed.absorbed || (fed[id] && feeding[id])) continue;
    leave_float_with_clamp(all, id, fed[id] ? "no integer layer follows it" : "no integer layer comes before it");
  }
}

}  // namespace

std::vector<Placed> place(const Graph& graph, const Uses& uses, const Format& format, const Target& target,
                          const Choices& choices) {
  std::vector<Placed> all;
  for (NodeId id = 0; id < graph.node_count(); ++id) all.push_back(place_alone(graph, id, format, target, choices));
  absorb_clamps(graph, uses, choices, all);
  if (choices.full_placement) return all;
  leave_tiny_tails(graph, all);
  keep_linked(graph, choices, all);
  return all;
}

}  // namespace bitwright
