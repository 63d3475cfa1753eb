#include "bitwright/plan/one_plan.h"

#include <ranges>
#include <set>

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/one_ranges.h"
#include "bitwright/plan/one_rules.h"
#include "bitwright/plan/one_verify.h"
#include "bitwright/plan/one_weights.h"

namespace bitwright::one {
namespace {

using Backward = Rule::Backward;
using Forward = Rule::Forward;

/// Each quantizer stands for one tensor of ONE's graph: an op's output, a converted copy of one, or a constant.
class Planner {
 public:
  Planner(const Graph& graph, const Format& format, const Settings& settings)
      : graph_(graph), format_(format), settings_(settings), uses_(graph), ranges_(tied_ranges(graph)) {
    for (const Node& node : graph.nodes) {
      rules_.push_back(rule_for(node).value_or(Rule{}));
      for (const BodyId body : node.bodies()) called_.insert(body);
    }
  }

  Plan run() {
    const auto nodes = std::views::iota(0, graph_.node_count());
    const auto bodies = std::views::iota(0, static_cast<BodyId>(graph_.bodies.size()));
    for (const BodyId body : bodies) place_inputs(body);
    for (const NodeId node : nodes) place(node);
    for (const BodyId body : bodies) place_outputs(body);
    for (const NodeId node : nodes | std::views::reverse) propagate_backward(node);
    for (const NodeId node : nodes) propagate_forward(node);
    for (const NodeId node : nodes) place_parameters(node);
    set_types(graph_.main().inputs, Port::Side::BodyInput, settings_.input_types, "input");
    set_types(graph_.main().outputs, Port::Side::BodyOutput, settings_.output_types, "output");
    return plan_;
  }

 private:
  bool is_real(ValueId id) const { return id != kNone && graph_.values[id].dtype == DType::Float32; }
  const Encoding& encoding(QuantizerId id) const { return plan_.quantizers[id].encoding; }
  DType type_of(NodeId node) const { return is_call(node) ? settings_.type : settings_.layers[node].type; }
  bool is_call(NodeId node) const { return node != kNone && !graph_.nodes[node].bodies().empty(); }

  OutputScale scale_kind(ValueId id) const {
    return uses_.producer(id) == kNone ? OutputScale::FromRange : rules_[uses_.producer(id)].scale;
  }

  Range range_of(ValueId id) const {
    const Value& value = graph_.values[id];
    const std::optional<Range>& range = ranges_[id];
    if (range && (range->finite() || value.data)) return *range;
    throw error("the tensor '{}' has no recorded range; run record-minmax first, on samples that reach it", value.name);
  }

  QuantizerId add(Encoding encoding, Source source = Pinned{}) {
    plan_.quantizers.push_back({std::move(encoding), std::move(source)});
    readers_.emplace_back();
    return static_cast<QuantizerId>(plan_.quantizers.size()) - 1;
  }

  /// What a value has where it enters or leaves a called body. Propagation never changes it.
  QuantizerId add_boundary(ValueId id) {
    const QuantizerId added = add(encode_ranges(settings_.type, {range_of(id)}));
    boundaries_.insert(added);
    return added;
  }

  QuantizerId add_own(ValueId id, DType type) { return add(encode_output(type, scale_kind(id), range_of(id))); }

  void copy(QuantizerId from, QuantizerId to) { plan_.quantizers[to] = {encoding(from), SameAs{from}}; }

  /// The quantizer that `reader` (kNone for a body's output) sees. Readers of the standard type share a conversion.
  QuantizerId read(ValueId id, DType type, NodeId reader) {
    if (graph_.constant(id) != nullptr) return add(encode_constant(type, graph_.values[id].data));
    if (!written_.contains(id))
      throw error("the tensor '{}' is a variable, which ONE cannot quantize", graph_.values[id].name);
    QuantizerId seen = written_.at(id);
    if (encoding(seen).scheme.type != type) {
      readers_[seen].insert(kNone);
      const std::pair key(id, type == settings_.type ? kNone : reader);
      if (!converted_.contains(key)) converted_[key] = add_own(id, type);
      seen = converted_[key];
    }
    readers_[seen].insert(reader);
    return seen;
  }

  void place_inputs(BodyId body) {
    const std::vector<ValueId>& inputs = graph_.bodies[body].inputs;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!is_real(inputs[i])) continue;
      written_[inputs[i]] = called_.contains(body) ? add_boundary(inputs[i]) : add_own(inputs[i], settings_.type);
      plan_.at[Port::body_input(body, i)] = written_[inputs[i]];
    }
  }

  void place(NodeId id) {
    const Node& node = graph_.nodes[id];
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!is_real(node.inputs[i])) continue;
      const QuantizerId seen = read(node.inputs[i], type_of(id), id);
      plan_.at[Port::input(id, i)] = is_call(id) ? add_boundary(node.inputs[i]) : seen;
    }
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      const ValueId output = node.outputs[i];
      if (!is_real(output)) continue;
      plan_.at[Port::output(id, i)] = written_[output] =
          is_call(id) ? add_boundary(output) : add_own(output, type_of(id));
    }
  }

  void place_outputs(BodyId body) {
    const std::vector<ValueId>& outputs = graph_.bodies[body].outputs;
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (!is_real(outputs[i])) continue;
      const QuantizerId seen = read(outputs[i], settings_.type, kNone);
      plan_.at[Port::body_output(body, i)] = called_.contains(body) ? add_boundary(outputs[i]) : seen;
    }
  }

  /// Whether it pads with the lowest float, as exporters do before a max-pool.
  bool pads_with_lowest(NodeId id) const {
    const Tensor* filler = rules_[id].filler < 0 ? nullptr : graph_.constant(graph_.nodes[id].input(rules_[id].filler));
    return filler != nullptr && filler->size() == 1 &&
           filler->to_vector<float>()[0] <= std::numeric_limits<float>::lowest();
  }

  void propagate_backward(NodeId id) {
    const Node& node = graph_.nodes[id];
    const Rule& rule = rules_[id];
    const QuantizerId output = plan_.id_at(Port::output(id, 0));
    if (rule.backward == Backward::No || output == kNone || pads_with_lowest(id)) return;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId value = node.inputs[i];
      const QuantizerId input = plan_.id_at(Port::input(id, i));
      if (input == kNone) continue;
      const bool alone = readers_[input].size() <= 1;
      const bool open = alone && !boundaries_.contains(input) && scale_kind(value) == OutputScale::FromRange;
      if (rule.backward == Backward::Joined) {
        if (open) copy(output, input);
        // If the producer ends up with another encoding, this port asks for a conversion.
        if (alone || !rule.rescales) joined_[id].push_back(i);
      } else if (open && graph_.constant(value) == nullptr && !is_one_of_several(value, input)) {
        copy(output, input);
      }
    }
  }

  bool is_one_of_several(ValueId value, QuantizerId seen) const {
    const NodeId producer = uses_.producer(value);
    return producer != kNone && graph_.nodes[producer].outputs.size() > 1 && written_.at(value) == seen;
  }

  /// Nodes are in running order, so one pass carries an encoding down any chain.
  void propagate_forward(NodeId id) {
    const Node& node = graph_.nodes[id];
    for (const int index : joined_[id]) plan_.at[Port::input(id, index)] = plan_.id_at(Port::output(id, 0));
    const Forward forward = rules_[id].forward;
    const bool masks = pads_with_lowest(id);
    if (!masks && (forward == Forward::No || (forward == Forward::TfStyle && !settings_.tf_style_maxpool))) return;
    const auto data = std::ranges::find_if(node.inputs, [&](ValueId input) { return is_real(input); });
    if (data == node.inputs.end()) return;
    const QuantizerId input = plan_.id_at(Port::input(id, static_cast<int>(data - node.inputs.begin())));
    if (masks) plan_.at[Port::input(id, rules_[id].filler)] = input;
    for (const ValueId output : node.outputs) {
      if (is_real(output) && scale_kind(output) == OutputScale::FromRange) copy(input, written_.at(output));
    }
  }

  void place_parameters(NodeId id) {
    if (rules_[id].layer) place_weight_and_bias(id);
    if (!rules_[id].exact || !settings_.layers[id].per_channel) return;
    for (const int index : rules_[id].constants) {
      if (!is_real(graph_.nodes[id].input(index))) continue;
      const Value& value = graph_.values[graph_.nodes[id].inputs[index]];
      if (value.data.rank() > 0 && value.data.size() != value.data.shape().back()) {
        throw error("'{}' is {}, but per channel only its last axis may be longer than 1; use the granularity layer",
                    value.name, to_text(value.data.shape()));
      }
      plan_.at[Port::input(id, index)] = add(encode_exactly(type_of(id), value.data));
    }
  }

  void place_weight_and_bias(NodeId id) {
    const Node& node = graph_.nodes[id];
    const Traits traits = format_.traits(graph_, node);
    const int index = traits.find(Role::Weight);
    const QuantizerId input = plan_.id_at(Port::input(id, traits.find(Role::Data)));
    if (input == kNone) return;
    if (index < 0 || !is_real(node.inputs[index])) {
      throw error("{} '{}': its weight is not of the type and rank that the op takes", node.op,
                  graph_.label(node).name);
    }
    const QuantizerId weight =
        add(encode_weight(graph_.values[node.inputs[index]], traits.weight_axis, settings_.layers[id]));
    plan_.at[Port::input(id, index)] = weight;
    const int bias = traits.find(Role::Bias);
    if (bias < 0 || !is_real(node.input(bias))) return;
    plan_.at[Port::input(id, bias)] =
        add(encode_bias(encoding(input), encoding(weight)), ProductOf{input, weight, node.inputs[bias]});
  }

  void set_types(const std::vector<ValueId>& ends, Port::Side side, const std::vector<DType>& types,
                 std::string_view noun) {
    if (types.size() > 1 && types.size() != ends.size()) {
      throw error("--{}_type has {} types, but the model has {}", noun, types.size(), counted(ends.size(), noun));
    }
    for (int i = 0; !types.empty() && i < std::ssize(ends); ++i) {
      const Value& value = graph_.values[ends[i]];
      const DType type = types[i % types.size()];
      if (!is_real(ends[i]) && (types.size() == 1 || type == value.dtype)) continue;
      if (!is_real(ends[i]) || (type != DType::UInt8 && type != DType::Int16 && type != DType::Float32)) {
        throw error("the {} '{}' is {} and cannot become {}; only float32 can change, to uint8 or int16", noun,
                    value.name, to_text(value.dtype), to_text(type));
      }
      if (type != settings_.type) set_type({kMainBody, side, i}, ends[i], type);
    }
  }

  void set_type(Port port, ValueId id, DType type) {
    if (type == DType::Float32) {
      plan_.at.erase(port);
    } else if (written_.contains(id) && encoding(written_[id]).scheme.type == type) {
      plan_.at[port] = written_[id];
    } else {
      plan_.at[port] = add_own(id, type);
    }
  }

  const Graph& graph_;
  const Format& format_;
  const Settings& settings_;
  Uses uses_;
  std::vector<std::optional<Range>> ranges_;  ///< By value.
  std::vector<Rule> rules_;                   ///< By node.
  std::set<BodyId> called_;
  Plan plan_;
  std::vector<std::set<NodeId>> readers_;  ///< By quantizer. kNone stands for conversions and outputs.
  std::set<QuantizerId> boundaries_;
  std::map<ValueId, QuantizerId> written_;
  std::map<std::pair<ValueId, NodeId>, QuantizerId> converted_;
  std::map<NodeId, std::vector<int>> joined_;  ///< The inputs that must end up with the output's encoding.
};

}  // namespace

Plan minmax_plan(const Graph& graph, const Format& format, const Settings& settings) {
  precheck(graph);
  return Planner(graph, format, settings).run();
}

}  // namespace bitwright::one
