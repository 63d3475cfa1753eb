#include "bitwright/plan/halves.h"

#include <fmt/ranges.h>

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/plan/retyping.h"
#include "bitwright/plan/weight_quantizer.h"

namespace bitwright {
namespace {

/// From this size on a constant is a parameter, which is worth storing in 16 bits for its own sake.
constexpr int64_t kLeastParameter = 256;
/// A float16 sum of ones stops growing here.
constexpr int64_t kMostTerms = 2048;

bool has_value(const Node& node, const HalfRule& rule) {
  if (const auto* text = node.find<std::string>(rule.attribute)) return lower_case(*text) == lower_case(rule.value);
  if (const auto* number = node.find<int64_t>(rule.attribute)) return std::to_string(*number) == rule.value;
  if (const auto* list = node.find<Shape>(rule.attribute)) return fmt::to_string(fmt::join(*list, ",")) == rule.value;
  const auto* number = node.find<float>(rule.attribute);
  char* end = nullptr;
  return number != nullptr && std::strtof(rule.value.c_str(), &end) == *number && *end == '\0';
}

/// Null if no list has the node.
const HalfRule* rule_for(const Target& target, const Node& node) {
  const std::string op = qualified_op(node);
  const auto found = std::find_if(target.half_ops.rbegin(), target.half_ops.rend(), [&](const HalfRule& rule) {
    return rule.op == op && (rule.attribute.empty() || has_value(node, rule));
  });
  return found == target.half_ops.rend() ? nullptr : &*found;
}

/// What is known of a value without running the model.
struct Facts {
  /// A value has the last of those that its node's inputs have.
  enum class Origin : uint8_t { Settings, Counts, Data };

  Origin origin = Origin::Data;
  float huge = 0;  ///< The largest constant that was added or moved into it, as masks are.
  std::string_view huge_name;
  DType written = DType::Float32;
};

/// A node, with all that its rules read.
struct HalfCandidate {
  NodeId id;
  const Precision* precision;  ///< Null unless a half type is wanted for it.
  DType type;
  Traits traits;
  Retyping retyping;
  const HalfRule* rule;
  std::map<int, HalfLoss> constants;  ///< By input, for those that would have the type.

  HalfList list() const { return rule != nullptr ? rule->list : HalfList::Float32; }
};

class HalfAssigner {
 public:
  HalfAssigner(Plan& plan, const Graph& graph, const Format& format, const Target& target, const Choices& choices,
               const HalfChoices& half)
      : plan_(plan),
        graph_(graph),
        format_(format),
        target_(target),
        choices_(choices),
        half_(half),
        uses_(graph),
        facts_(graph.values.size()) {}

  void run() {
    for (size_t id = 0; id < facts_.size(); ++id) facts_[id].written = graph_.values[id].dtype;
    for (const auto& [id, type] : choices_.input_types) facts_[id].written = type;
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      const HalfCandidate own = candidate(id);
      if (own.precision != nullptr) decide(own);
      pass_facts_on(own);
    }
  }

 private:
  const Precision* wanted_precision(NodeId id, const Traits& traits) const {
    const Decision& decision = plan_.decisions[id];
    if (decision.precision == kNoPrecision || choices_.float32.contains(id)) return nullptr;
    if (decision.quantized()) {
      const Precision& own = target_.precision(decision.precision);
      const bool weight_only = traits.weighted() && is_integer(own.weights.type) && !own.activations && !own.dynamic;
      return weight_only && half_.rest != nullptr && half_.rest->weights.type == DType::Float16 ? half_.rest : nullptr;
    }
    const Precision* chosen =
        choices_.nodes[id].quantized() ? &target_.precision(choices_.nodes[id].precision) : nullptr;
    return chosen != nullptr && chosen->computes ? chosen : half_.rest;
  }

  HalfCandidate candidate(NodeId id) const {
    const Node& node = graph_.nodes[id];
    HalfCandidate own{.id = id, .traits = format_.traits(graph_, node), .rule = rule_for(target_, node)};
    own.precision = wanted_precision(id, own.traits);
    own.type = own.precision != nullptr ? own.precision->weights.type : DType::Float16;
    own.retyping = format_.retyping(graph_, node, own.type);
    for (const int i : own.retyping.inputs) {
      const Tensor* data = graph_.constant(node.inputs[i]);
      if (data == nullptr || data->dtype() != DType::Float32) continue;
      if (own.precision != nullptr || !own.traits.weighted()) own.constants[i] = half_loss(*data, own.type);
    }
    return own;
  }

  const Value& input(const HalfCandidate& own, int index) const {
    return graph_.values[graph_.nodes[own.id].inputs[index]];
  }
  const Facts& facts(const HalfCandidate& own, int index) const { return facts_[graph_.nodes[own.id].inputs[index]]; }
  bool is_parameter(const HalfCandidate& own, int index) const {
    const Role role = own.traits.roles[index];
    return role == Role::Weight || (role == Role::Data && input(own, index).data.size() >= kLeastParameter);
  }

  /// Also the tables, and the biases that exporters add to a product, count as a layer's.
  Role role_of(const HalfCandidate& own, int index) const {
    if (index == own.traits.table_slot || own.retyping.reads_weights) return Role::Weight;
    if (!own.traits.adds || index > 1 || input(own, index).data.size() <= 1) return own.traits.roles[index];
    const ValueId other = graph_.nodes[own.id].input(1 - index);
    const NodeId layer = other != kNone ? uses_.producer(other) : kNone;
    return layer != kNone && format_.traits(graph_, graph_.nodes[layer]).weighted() ? Role::Bias : Role::Data;
  }

  std::string constant_flaw(const HalfCandidate& own, int index) const {
    return half_obstacle(input(own, index).name, own.constants.at(index), role_of(own, index), own.type);
  }

  /// Why the lists keep the node in float32, whatever its inputs are; else empty.
  static std::string listed_reason(const HalfCandidate& own) {
    if (own.rule == nullptr) return own.retyping.obstacle.empty() ? "no list of half precision has it" : "";
    if (own.list() != HalfList::Float32) return "";
    if (own.rule->attribute.empty()) return "the float32 list has it";
    return fmt::format("the float32 list has it with {}={}", own.rule->attribute, own.rule->value);
  }

  bool reads_counts(const HalfCandidate& own) const {
    return std::ranges::any_of(own.retyping.inputs,
                               [&](int i) { return facts(own, i).origin == Facts::Origin::Counts; });
  }

  std::string unsafe_reason(const HalfCandidate& own) const {
    for (const int i : own.retyping.inputs) {
      const Facts& known = facts(own, i);
      const DType declared = input(own, i).dtype;
      if (declared != DType::Float32 && declared != own.type) {
        return fmt::format("its input is {}, not float32", to_text(declared));
      }
      if (auto flaw = own.constants.contains(i) ? constant_flaw(own, i) : ""; !flaw.empty()) return flaw;
      if (overflows(known.huge, own.type)) {
        return fmt::format("'{}' would overflow {}", known.huge_name, to_text(own.type));
      }
    }
    if (own.retyping.terms > kMostTerms) return fmt::format("it sums too many terms for {}", to_text(own.type));
    const auto seen = half_.unsafe.find(own.id);
    return seen != half_.unsafe.end() ? seen->second : "";
  }

  /// Whether the inputs of a node of the lists `widest` and `any` make it half. Constants and codes suit any type.
  bool follows_inputs(const HalfCandidate& own) const {
    bool computed = false;
    for (const int i : own.retyping.inputs) {
      if (input(own, i).data) continue;
      const DType written = facts(own, i).written;
      if (written != own.type && !is_integer(written)) return false;
      computed = true;
      if (own.list() == HalfList::Any) break;
    }
    // Picking from a table before any cast at run time spares converting all of it.
    return computed || (!half_.cast_at_run_time &&
                        std::ranges::any_of(own.retyping.inputs, [&](int i) { return is_parameter(own, i); }));
  }

  /// A kernel that takes half activations takes half scales, and those have a floor.
  bool scales_fit(const HalfCandidate& own) const {
    const int index = own.traits.find(Role::Weight);
    if (!own.traits.dense() || !own.constants.contains(index)) return true;
    const auto steps = static_cast<float>(plan_.encoding_at(Port::input(own.id, index))->scheme.highest());
    return !underflows(own.constants.at(index).magnitude / steps / 2, own.type);
  }

  void decide(const HalfCandidate& own) {
    Decision& decision = plan_.decisions[own.id];
    const bool has_codes = decision.quantized();
    std::string reason = listed_reason(own);
    if (reason.empty()) reason = own.retyping.obstacle;
    if (reason.empty() && reads_counts(own)) {
      reason = fmt::format("it reads sizes or positions, which {} does not hold exactly", to_text(own.type));
    }
    const bool allowed = reason.empty();
    if (allowed) reason = unsafe_reason(own);
    if (reason.empty() && own.list() != HalfList::Low && !follows_inputs(own)) reason = "it has a float32 input";
    if (has_codes) {
      if (reason.empty() && scales_fit(own)) make_half(own);
    } else if (reason.empty()) {
      make_half(own);
      decision = {own.precision->name, vanished_remark(own)};
    } else {
      if (allowed && !half_.cast_at_run_time) store_parameters(own);
      decision.reason += (decision.reason.empty() ? "" : "; ") + reason;
    }
  }

  static std::string vanished_remark(const HalfCandidate& own) {
    int64_t count = 0;
    for (const auto& [index, loss] : own.constants) count += loss.vanished;
    return count > 0 ? fmt::format("it loses {} to zero", counted(count, "tiny weight")) : "";
  }

  QuantizerId quantizer(DType type) {
    const auto [entry, is_new] = quantizers_.try_emplace(type, static_cast<QuantizerId>(plan_.quantizers.size()));
    if (is_new) plan_.quantizers.push_back({{Scheme::of(type)}, Pinned{}});
    return entry->second;
  }

  void make_half(const HalfCandidate& own) {
    const Node& node = graph_.nodes[own.id];
    const QuantizerId half = quantizer(own.type);
    for (const int i : own.retyping.inputs) {
      if (input(own, i).dtype != DType::Float32) continue;
      const auto [entry, is_new] = plan_.at.try_emplace(Port::input(own.id, i), half);
      if (!is_new && own.traits.dense()) plan_.quantizers[entry->second].encoding.scheme.scale_type = own.type;
      if (is_new && half_.cast_at_run_time && input(own, i).data) {
        plan_.at[Port::constant(node.inputs[i])] = quantizer(DType::Float32);
      }
    }
    for (const int i : own.retyping.outputs) plan_.at[Port::output(own.id, i)] = half;
  }

  /// Of a node that its inputs or its values keep in float32.
  void store_parameters(const HalfCandidate& own) {
    for (const auto& [index, loss] : own.constants) {
      if (!is_parameter(own, index) || loss.vanished > 0 || !constant_flaw(own, index).empty()) continue;
      plan_.at[Port::constant(graph_.nodes[own.id].inputs[index])] = quantizer(own.type);
    }
  }

  void pass_facts_on(const HalfCandidate& own) {
    const Node& node = graph_.nodes[own.id];
    Facts result{own.retyping.counts ? Facts::Origin::Counts : Facts::Origin::Settings};
    const auto take_huge = [&](float magnitude, std::string_view name) {
      if (magnitude <= result.huge) return;
      result.huge = magnitude;
      result.huge_name = name;
    };
    const bool carries = own.list() == HalfList::Low
                             ? own.traits.kind == OpKind::Move || own.traits.adds || own.traits.multiplies
                             : own.list() != HalfList::Float32;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == kNone || !is_float(input(own, i).dtype)) continue;
      const Facts& known = facts(own, i);
      if (own.traits.roles[i] == Role::ShapeOnly) {
        const bool retyped = known.written != input(own, i).dtype && is_half(known.written);
        if (retyped) plan_.at.try_emplace(Port::input(own.id, i), quantizer(known.written));
      } else if (!input(own, i).data) {
        result.origin = std::max(result.origin, known.origin);
        if (carries) take_huge(known.huge, known.huge_name);
      } else if (own.traits.roles[i] == Role::Data) {
        if (is_parameter(own, i)) result.origin = Facts::Origin::Data;
        if (carries && own.constants.contains(i)) take_huge(own.constants.at(i).magnitude, input(own, i).name);
      }
    }
    if (own.list() == HalfList::Low || !node.bodies().empty()) result.origin = Facts::Origin::Data;
    for (int i = 0; i < std::ssize(node.outputs); ++i) {
      if (node.outputs[i] == kNone) continue;
      const Value& output = graph_.values[node.outputs[i]];
      if (own.retyping.filler) take_huge(half_loss(own.retyping.filler, own.type).magnitude, output.name);
      const Encoding* encoding = plan_.encoding_at(Port::output(own.id, i));
      result.written = encoding != nullptr ? encoding->scheme.type : output.dtype;
      facts_[node.outputs[i]] = result;
    }
  }

  Plan& plan_;
  const Graph& graph_;
  const Format& format_;
  const Target& target_;
  const Choices& choices_;
  const HalfChoices& half_;
  Uses uses_;
  std::vector<Facts> facts_;  ///< By value.
  std::map<DType, QuantizerId> quantizers_;
};

bool is_half_port(const Plan& plan, Port port, QuantizerId id) {
  const bool on_node = port.side == Port::Side::Input || port.side == Port::Side::Output;
  return on_node && is_half(plan.quantizers[id].encoding.scheme.type);
}

}  // namespace

Plan with_halves(Plan plan, const Graph& graph, const Format& format, const Target& target, const Choices& choices,
                 const HalfChoices& half) {
  HalfAssigner(plan, graph, format, target, choices, half).run();
  return plan;
}

Plan without_halves(Plan plan, const Target& target) {
  std::erase_if(plan.at, [&](const auto& entry) { return is_half_port(plan, entry.first, entry.second); });
  for (Decision& decision : plan.decisions) {
    if (decision.quantized() && target.precision(decision.precision).computes) decision = {std::string(kFloat)};
  }
  return plan;
}

Plan with_halves_of(Plan plan, const Plan& whole) {
  for (const auto& [port, id] : whole.at) {
    if (is_half_port(whole, port, id)) plan.at.emplace(port, id);
  }
  return plan;
}

}  // namespace bitwright
