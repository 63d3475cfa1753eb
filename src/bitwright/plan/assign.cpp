#include "bitwright/plan/assign.h"

#include <set>

#include "bitwright/plan/placement.h"
#include "bitwright/plan/quantizer_sets.h"
#include "bitwright/plan/roundings.h"
#include "bitwright/plan/weight_quantizer.h"

namespace bitwright {
namespace {

/// The limits that each value cannot pass, whatever the data.
std::vector<Range> static_bounds(const Graph& graph, const std::vector<Placed>& all) {
  std::vector<Range> bounds(graph.values.size(), Range::unbounded());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const Traits& traits = all[id].traits;
    Range own = traits.clamp;
    if (traits.kind == OpKind::Move) {
      Range moved{0, 0};
      for (const int i : traits.all(node, Role::Data)) moved = moved.hull(bounds[node.inputs[i]]);
      own = own.intersection(moved);
    }
    for (const ValueId output : node.outputs) {
      if (output != kNone) bounds[output] = own.hull({0, 0});
    }
  }
  return bounds;
}

class Assigner {
 public:
  Assigner(const Graph& graph, const Format& format, const Target& target, const Choices& choices)
      : graph_(graph),
        target_(target),
        choices_(choices),
        uses_(graph),
        all_(place(graph, uses_, format, target, choices)),
        bounds_(static_bounds(graph, all_)),
        written_(graph.values.size(), kNone) {}

  Plan run() {
    assign_ends(Port::Side::BodyInput, choices_.input_types);
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      const Placed& placed = all_[id];
      plan_.decisions.push_back(placed.decision);
      assign_shape_readers(id);
      if (placed.precision == nullptr || placed.absorbed) continue;
      if (placed.precision->computes) {
        plan_.decisions[id] = {std::string(kFloat)};  // until with_halves()
        continue;
      }
      if (is_float(placed.precision->weights.type)) {
        assign_storage(id);
        continue;
      }
      if (placed.integer()) assign_activations(id);
      if (placed.traits.weighted()) assign_parameters(id);
      if (const int slot = placed.traits.table_slot; slot >= 0 && !placed.integer()) assign_weight(id, slot);
    }
    assign_ends(Port::Side::BodyOutput, choices_.output_types);
    return sets_.finish(std::move(plan_));
  }

 private:
  /// The one quantizer of a value in a scheme, which all its ports in that scheme share.
  QuantizerId quantizer_of(ValueId value, const Scheme& scheme) {
    for (const QuantizerId id : known_[value]) {
      if (sets_[id].encoding.scheme == scheme) return id;
    }
    Quantizer quantizer{{scheme}, Observed{{value}}, bounds_[value]};
    if (is_float(scheme.type)) {
      quantizer.source = Pinned{};
    } else if (written_[value] != kNone && sets_[written_[value]].encoding.scheme.bits == scheme.bits) {
      quantizer.source = SameAs{written_[value]};
    }
    return known_[value].emplace_back(sets_.add(std::move(quantizer)));
  }

  void write(Port port, ValueId value, QuantizerId id) {
    plan_.at[port] = written_[value] = id;
    known_[value].insert(known_[value].begin(), id);
  }

  std::vector<int> quantized_inputs(NodeId id) const {
    const Node& node = graph_.nodes[id];
    std::vector<int> inputs = all_[id].traits.all(node, Role::Data);
    if (all_[id].rule->skip_input_only) {
      // Of two layers the later one ends the longer branch.
      const auto layer_before = [&](int i) {
        const NodeId producer = uses_.producer(node.inputs[i]);
        const bool fusable = producer != kNone && uses_.only_reader(node.inputs[i]) == id;
        return fusable && all_[producer].traits.kind == OpKind::Layer ? depth(producer) : -1;
      };
      const int main = std::ranges::max(inputs, {}, layer_before);
      if (layer_before(main) >= 0) std::erase(inputs, main);
    }
    return inputs;
  }

  /// How many nodes lie on the unbranched chain that ends in `id`.
  int depth(NodeId id) const {
    int count = 0;
    for (; id != kNone; ++count) {
      const ValueId input = graph_.nodes[id].input(0);
      id = input != kNone && uses_.only_reader(input) == id ? uses_.producer(input) : kNone;
    }
    return count;
  }

  void assign_activations(NodeId id) {
    const Placed& placed = all_[id];
    const Scheme& scheme = placed.precision->activations.value();
    if (is_rounding(graph_.nodes[id])) return assign_rounding(id, scheme);
    const std::vector<int> inputs = quantized_inputs(id);
    for (const int i : inputs) plan_.at[Port::input(id, i)] = quantizer_of(graph_.nodes[id].inputs[i], scheme);
    assign_operands(id, scheme);
    if (placed.rule->float_output || writes_floats(id) || inputs.empty()) return;
    if (placed.traits.kind == OpKind::Recurrent) return assign_states(id, scheme);

    const QuantizerId common = placed.rule->scale == OpRule::Scale::Same ? unite_inputs(id, inputs) : kNone;
    const NodeId last = placed.clamp != kNone ? placed.clamp : id;
    for (int i = 0; i < std::ssize(graph_.nodes[last].outputs); ++i) {
      const ValueId value = graph_.nodes[last].outputs[i];
      if (value == kNone || graph_.values[value].dtype != DType::Float32) continue;
      Quantizer own{{scheme}, Observed{{value}}, bounds_[value]};
      if (const auto fixed = placed.rule->fixed_output.find(scheme.type); fixed != placed.rule->fixed_output.end()) {
        own = {{scheme, {fixed->second.first}, {fixed->second.second}}, Pinned{}};
      }
      write(Port::output(last, i), value, common != kNone ? common : sets_.add(own));
      if (placed.rule->scale == OpRule::Scale::Shared) share_with_inputs(id, inputs, value);
    }
    // Symmetric codes cannot saturate in a clamp's place, and a runtime that looks for a conversion right after the
    // node would run it in float. Rounding before the clamp as well changes nothing.
    if (last != id && scheme.symmetric && target_.requantizes_float_layers) {
      plan_.at[Port::output(id, 0)] = plan_.at[Port::input(last, 0)] = plan_.at.at(Port::output(last, 0));
    }
  }

  /// It reads its input as that is written.
  void assign_rounding(NodeId id, const Scheme& scheme) {
    const Node& node = graph_.nodes[id];
    if (written_[node.inputs[0]] != kNone) plan_.at[Port::input(id, 0)] = written_[node.inputs[0]];
    Encoding encoding = rounding_encoding(node);
    encoding.scheme = scheme;
    write(Port::output(id, 0), node.outputs[0], sets_.add({std::move(encoding), Pinned{}}));
  }

  /// The inputs that only this target's kernel reads as codes.
  void assign_operands(NodeId id, const Scheme& scheme) {
    const Node& node = graph_.nodes[id];
    const OpRule& rule = *all_[id].rule;
    // A factor that has a bias is the kernel's weight, which has 8 bits whatever the activations have.
    const bool is_weight = rule.bias_input >= 0 && graph_.constant(node.input(1)) != nullptr;
    Scheme own = is_weight ? Scheme::of(is_signed(scheme.type) ? DType::Int8 : DType::UInt8) : scheme;
    own.symmetric = scheme.symmetric;
    for (const int i : rule.data_inputs) {
      if (node.input(i) == kNone || graph_.values[node.inputs[i]].dtype != DType::Float32) continue;
      plan_.at[Port::input(id, i)] = quantizer_of(node.inputs[i], own);
    }
    const ValueId bias = node.input(rule.bias_input);
    const QuantizerId input = plan_.id_at(Port::input(id, 0));
    const QuantizerId factor = plan_.id_at(Port::input(id, 1));
    if (graph_.constant(bias) == nullptr || input == kNone || factor == kNone || is_float(all_[id].precision->bias))
      return;
    Scheme sums = Scheme::of(all_[id].precision->bias);
    sums.symmetric = true;
    plan_.at[Port::input(id, rule.bias_input)] = sets_.add({{sums}, ProductOf{input, factor, bias}});
  }

  bool writes_floats(NodeId id) const { return !choices_.float_outputs.empty() && choices_.float_outputs[id]; }

  /// Whether an input has a range by the user's table that says more than its node's output has.
  bool keeps_own_range(ValueId input, ValueId output) const {
    const auto own = choices_.ranges.find(input);
    const auto common = choices_.ranges.find(output);
    const auto none = choices_.ranges.end();
    return own != none && (own->second.listed || common == none || !common->second.listed);
  }

  /// Gives all inputs one quantizer. One whose scale is not free to change is converted instead.
  QuantizerId unite_inputs(NodeId id, const std::vector<int>& inputs) {
    for (const int i : inputs) {
      QuantizerId& own = plan_.at[Port::input(id, i)];
      if (inputs.size() > 1 && !std::holds_alternative<Observed>(sets_[own].source)) {
        own = sets_.add({{sets_[own].encoding.scheme}, Observed{{graph_.nodes[id].inputs[i]}}});
      }
      sets_.unite(plan_.at[Port::input(id, inputs[0])], own);
    }
    return plan_.at[Port::input(id, inputs[0])];
  }

  /// An input that is computed only for this node is written in the output's scale, and so is rounded only once.
  void share_with_inputs(NodeId id, const std::vector<int>& inputs, ValueId output) {
    for (const int i : inputs) {
      const ValueId value = graph_.nodes[id].inputs[i];
      const QuantizerId own = plan_.at[Port::input(id, i)];
      const auto* observed = std::get_if<Observed>(&sets_[own].source);
      const bool alone = observed != nullptr && observed->values == std::vector{value};
      if (alone && uses_.only_reader(value) == id && bounds_[value] == bounds_[output] &&
          !keeps_own_range(value, output)) {
        sets_.absorb(written_[output], own);
      }
    }
  }

  /// The output is the next step's state, so they share a scale. The cell is a fixed-point number of 16 bits, with at
  /// most 6 before the point.
  void assign_states(NodeId id, const Scheme& scheme) {
    const Node& node = graph_.nodes[id];
    const Traits& traits = all_[id].traits;
    const QuantizerId state = sets_.add({{scheme}, Observed{{node.outputs.at(0)}}});
    write(Port::output(id, 0), node.outputs[0], state);
    plan_.at[Port::output(id, traits.hidden_output)] = state;
    for (const int i : traits.all(node, Role::Hidden)) plan_.at[Port::input(id, i)] = state;
    for (const int i : traits.all(node, Role::Cell)) {
      const Scheme cell{.type = DType::Int16, .bits = 16, .symmetric = true, .power_of_two = true};
      plan_.at[Port::input(id, i)] = sets_.add({{cell}, Observed{{node.inputs[i]}}, {-64, 64}});
    }
  }

  void assign_weight(NodeId id, int index) {
    const Node& node = graph_.nodes[id];
    plan_.at[Port::input(id, index)] =
        sets_.add(weight_quantizer(graph_, node, all_[id], node.inputs[index], choices_));
  }

  void assign_parameters(NodeId id) {
    const Placed& placed = all_[id];
    const Traits& traits = placed.traits;
    const Node& node = graph_.nodes[id];
    const Port data = Port::input(id, traits.find(Role::Data));
    for (const int i : traits.all(node, Role::Weight)) assign_weight(id, i);
    if (placed.precision->dynamic && graph_.constant(node.inputs[data.index]) == nullptr) {
      const std::vector<Scheme>& chosen = placed.precision->other_activations;
      plan_.at[data] = sets_.add({{chosen.empty() ? Scheme{} : chosen.front()}, Dynamic{}});
    }
    if (!placed.integer() || is_float(placed.precision->bias) || writes_floats(id)) return;
    for (const int i : traits.all(node, Role::Bias)) {
      const int partner = traits.bias_weights.contains(i) ? traits.bias_weights.at(i) : traits.find(Role::Weight);
      const QuantizerId weight = plan_.at.at(Port::input(id, partner));
      Scheme scheme = Scheme::of(placed.precision->bias);
      scheme.symmetric = true;
      if (!sets_[weight].encoding.scheme.granularity.per_tensor()) scheme.granularity = Granularity::per_channel(0);
      plan_.at[Port::input(id, i)] = sets_.add({{scheme}, ProductOf{plan_.at.at(data), weight, node.inputs[i]}});
    }
  }

  /// The node computes in float as before, and only its constants shrink.
  void assign_storage(NodeId id) {
    const Node& node = graph_.nodes[id];
    const Scheme& scheme = all_[id].precision->weights;
    std::string reason = "it has no float constants";
    bool stored = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Tensor* data = graph_.constant(node.inputs[i]);
      if (data == nullptr || data->dtype() != DType::Float32) continue;
      const Role role = all_[id].traits.roles[i];
      if (auto obstacle = storage_obstacle(graph_.values[node.inputs[i]], role, scheme.type); !obstacle.empty()) {
        if (!reason.starts_with('\'')) reason = std::move(obstacle);
        continue;
      }
      plan_.at[Port::constant(node.inputs[i])] = sets_.add({{scheme}, Pinned{}});
      stored = true;
    }
    if (!stored) plan_.decisions[id] = {std::string(kFloat), reason};
  }

  void assign_shape_readers(NodeId id) {
    const Node& node = graph_.nodes[id];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (all_[id].traits.roles[i] != Role::ShapeOnly || node.inputs[i] == kNone) continue;
      if (written_[node.inputs[i]] != kNone) plan_.at[Port::input(id, i)] = written_[node.inputs[i]];
    }
  }

  /// The scheme in which the target holds activations of this type, so that an input or output needs no conversion.
  Scheme end_scheme(DType type) const {
    for (const Precision& precision : target_.precisions) {
      if (precision.activations && precision.activations->type == type) return *precision.activations;
    }
    return Scheme::of(type);
  }

  void assign_ends(Port::Side side, const std::map<ValueId, DType>& types) {
    for (BodyId body = 0; body < std::ssize(graph_.bodies); ++body) {
      const auto& ends = side == Port::Side::BodyInput ? graph_.bodies[body].inputs : graph_.bodies[body].outputs;
      for (int i = 0; i < std::ssize(ends); ++i) {
        const auto wanted = types.find(ends[i]);
        if (wanted == types.end() || wanted->second == DType::Float32) continue;
        const QuantizerId id = quantizer_of(ends[i], end_scheme(wanted->second));
        plan_.at[{body, side, i}] = id;
        if (side == Port::Side::BodyInput) written_[ends[i]] = id;
      }
    }
  }

  const Graph& graph_;
  const Target& target_;
  const Choices& choices_;
  Uses uses_;
  std::vector<Placed> all_;
  std::vector<Range> bounds_;
  std::vector<QuantizerId> written_;                   ///< By value: the quantizer at its producer's port.
  std::map<ValueId, std::vector<QuantizerId>> known_;  ///< By value: all its quantizers.
  QuantizerSets sets_;
  Plan plan_;
};

}  // namespace

Plan assign(const Graph& graph, const Format& format, const Target& target, const Choices& choices) {
  return Assigner(graph, format, target, choices).run();
}

std::vector<ValueId> observed_values(const Graph& graph, const Plan& plan) {
  std::set<ValueId> values;
  for (const Quantizer& quantizer : plan.quantizers) {
    for (const ValueId id : observed_values(graph, quantizer)) values.insert(id);
  }
  return {values.begin(), values.end()};
}

std::vector<ValueId> observed_values(const Graph& graph, const Quantizer& quantizer) {
  const auto* observed = std::get_if<Observed>(&quantizer.source);
  std::vector<ValueId> values = observed != nullptr ? observed->values : std::vector<ValueId>{};
  std::erase_if(values, [&](ValueId id) { return graph.constant(id) != nullptr; });
  return values;
}

}  // namespace bitwright
