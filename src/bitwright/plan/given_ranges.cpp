#include "bitwright/plan/given_ranges.h"

#include <ranges>

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/fit.h"

namespace bitwright {
namespace {

/// By quantizer: the values whose given ranges make up its own.
std::vector<std::vector<ValueId>> deciding_values(const Graph& graph, const Plan& plan, const Choices& choices) {
  const std::vector<bool> open = observing(graph, plan);
  std::vector<std::vector<ValueId>> deciding(open.size());
  for (const auto& [port, id] : plan.at) {
    const auto given = choices.ranges.find(value_at(graph, port));
    if (open[id] && given != choices.ranges.end() && given->second.listed) deciding[id].push_back(given->first);
  }
  for (size_t id = 0; id < open.size(); ++id) {
    std::vector<ValueId> values = observed_values(graph, plan.quantizers[id]);
    const bool several = values.size() > 1;
    const bool all_given = std::erase_if(values, [&](ValueId value) { return !choices.ranges.contains(value); }) == 0;
    if (deciding[id].empty() ? all_given : several) std::ranges::copy(values, std::back_inserter(deciding[id]));
  }
  return deciding;
}

std::vector<ValueId> data_inputs(const Node& node, const Traits& traits) {
  std::vector<ValueId> inputs;
  for (const int i : traits.all(node, Role::Data)) inputs.push_back(node.inputs[i]);
  return inputs;
}

/// Empty unless each has a range or is a constant, and at least one is the first.
Range hull_of(const std::vector<ValueId>& values, const std::map<ValueId, GivenRange>& ranges, const Graph& graph) {
  Range hull;
  for (const ValueId id : values) {
    if (const auto given = ranges.find(id); given != ranges.end()) {
      hull = hull.hull(given->second.range);
    } else if (graph.constant(id) == nullptr || graph.values[id].dtype != DType::Float32) {
      return {};
    }
  }
  for (const ValueId id : values) {
    if (!hull.empty() && graph.constant(id) != nullptr) hull = hull.hull(block_ranges(*graph.constant(id), {}).at(0));
  }
  return hull;
}

/// The precision that has the same weights as `precision`, and finds the ranges of its 8-bit inputs as it runs.
const Precision& dynamic_form(const Target& target, const Precision& precision, const std::string& tensor) {
  const auto form = std::ranges::find(target.precisions, true, &Precision::dynamic);
  const std::string problem = fmt::format("'{}' has no range, and cannot get one at run time", tensor);
  constexpr std::string_view kRemedy = "list it in a --range-table, or calibrate it with --data";
  if (form == target.precisions.end() || target.integer_only) {
    throw error("{} on the target {}; {}", problem, target.name, kRemedy);
  }
  const Scheme activations = precision.activations.value_or(Scheme{});
  if (form->weights != precision.weights || activations.bits != Scheme{}.bits) {
    throw error("{} in the precision {}; choose int8, or {}", problem, precision.name, kRemedy);
  }
  return *form;
}

}  // namespace

ValueId value_at(const Graph& graph, Port port) {
  switch (port.side) {
    case Port::Side::Input:
      return graph.nodes[port.owner].inputs[port.index];
    case Port::Side::Output:
      return graph.nodes[port.owner].outputs[port.index];
    case Port::Side::BodyInput:
      return graph.bodies[port.owner].inputs[port.index];
    case Port::Side::BodyOutput:
      return graph.bodies[port.owner].outputs[port.index];
    default:
      return port.owner;
  }
}

std::vector<bool> observing(const Graph& graph, const Plan& plan) {
  std::vector<bool> open;
  for (const Quantizer& quantizer : plan.quantizers) open.push_back(!observed_values(graph, quantizer).empty());
  return open;
}

void imply_ranges(std::map<ValueId, GivenRange>& ranges, const Graph& graph, const Format& format, bool loosely) {
  if (ranges.empty()) return;
  for (const Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    const bool keeps = traits.kind == OpKind::Clamp || traits.reshapes;
    if (!keeps && !(loosely && (traits.kind == OpKind::Move || traits.averages))) continue;
    const Range input = hull_of(data_inputs(node, traits), ranges, graph);
    if (input.empty()) continue;
    for (const ValueId id : node.outputs) {
      if (id != kNone) ranges.try_emplace(id, GivenRange{input.clamped(traits.clamp), false});
    }
  }
}

std::vector<Range> given_ranges(const Graph& graph, const Plan& plan, const Choices& choices) {
  std::vector<Range> ranges;
  for (const auto& values : deciding_values(graph, plan, choices)) {
    ranges.push_back(hull_of(values, choices.ranges, graph));
  }
  return ranges;
}

std::vector<bool> ranges_in_use(const Graph& graph, const Format& format, const Plan& plan, const Choices& choices) {
  std::vector<bool> used(graph.values.size());
  for (const auto& values : deciding_values(graph, plan, choices)) {
    for (const ValueId id : values) used[id] = true;
  }
  const auto is_implied = [&](ValueId id) {
    const auto given = choices.ranges.find(id);
    return given != choices.ranges.end() && used[id] && !given->second.listed;
  };
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (std::ranges::none_of(node.outputs, is_implied)) continue;
    for (const ValueId id : data_inputs(node, format.traits(graph, node))) used[id] = true;
  }
  return used;
}

void pin_ranges(Plan& plan, const Graph& graph, const std::vector<Range>& ranges) {
  for (size_t id = 0; id < ranges.size(); ++id) {
    if (ranges[id].empty()) continue;
    Quantizer& quantizer = plan.quantizers[id];
    quantizer.encoding = encoding_for(quantizer, graph, ranges[id].hull({0, 0}));
    quantizer.source = Pinned{};
  }
}

std::vector<ValueId> pinned_values(const Graph& graph, const Plan& plan) {
  std::vector<ValueId> pinned;
  for (const auto& [port, id] : plan.at) {
    const Quantizer& quantizer = plan.quantizers[id];
    if (!std::holds_alternative<Pinned>(quantizer.source) || is_float(quantizer.encoding.scheme.type)) continue;
    const ValueId value = value_at(graph, port);
    if (value != kNone && graph.constant(value) == nullptr) pinned.push_back(value);
  }
  return pinned;
}

bool leave_to_run_time(Choices& choices, const Graph& graph, const Format& format, const Target& target,
                       const Plan& plan) {
  const std::vector<bool> unknown = observing(graph, plan);
  const Uses uses(graph);
  std::vector<bool> changed(graph.nodes.size());
  choices.float_outputs.resize(graph.nodes.size());
  // A node's inputs come before its outputs, and a layer before the clamp that it absorbed.
  for (const auto& [port, quantizer] : plan.at) {
    if (!unknown[quantizer]) continue;
    const std::string& tensor = graph.values[observed_values(graph, plan.quantizers[quantizer]).at(0)].name;
    if (port.is_end()) {
      throw error("'{}' needs a range to be an integer input or output; list it in a --range-table", tensor);
    }
    NodeId id = port.owner;
    const bool writes = port.side == Port::Side::Output;
    if (writes && format.traits(graph, graph.nodes[id]).kind == OpKind::Clamp &&
        !plan.at.contains(Port::input(id, 0))) {
      id = uses.producer(graph.nodes[id].inputs[0]);
    }
    if (changed[id] || !plan.decisions[id].quantized()) continue;
    changed[id] = true;
    const Precision& form = dynamic_form(target, target.precision(plan.decisions[id].precision), tensor);
    const Traits traits = format.traits(graph, graph.nodes[id]);
    if (!traits.weighted()) {
      choices.nodes[id] = {std::string(kFloat), "its range is not known before the model runs"};
    } else if (writes && traits.kind == OpKind::Layer && target.float_fallback) {
      choices.float_outputs[id] = true;
    } else {
      choices.nodes[id] = {form.name};
    }
  }
  return std::ranges::count(changed, true) > 0;
}

void sign_negative_activations(Plan& plan, const Graph& graph, const Stats& stats, const std::vector<Range>& given,
                               const Scheme& scheme) {
  std::vector<bool> open = observing(graph, plan);
  for (const auto& [port, id] : plan.at) {
    if (port.is_end()) open[id] = false;
  }
  for (size_t id = 0; id < open.size(); ++id) {
    Quantizer& quantizer = plan.quantizers[id];
    if (!open[id] || quantizer.encoding.scheme.bits != scheme.bits) continue;
    Range range = given[id];
    for (const ValueId value : observed_values(graph, quantizer)) {
      if (given[id].empty()) range = range.hull(stats.values.at(graph.values[value].name).range);
    }
    if (range.intersection(quantizer.bounds).min < 0) quantizer.encoding.scheme = scheme;
  }
}

}  // namespace bitwright
