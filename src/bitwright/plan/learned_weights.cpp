#include "bitwright/plan/learned_weights.h"

#include "bitwright/ir/uses.h"
#include "bitwright/plan/verify.h"

namespace bitwright {
namespace {

/// One way in which a kernel takes a constant.
struct Form {
  std::string precision;
  Scheme scheme;
  bool any_zero = false;       ///< The zero point is free,
  bool zero_by_block = false;  ///< and may differ from scale to scale.
  int pair_limit = 0;
};

Form form_of(const Precision& precision, Scheme scheme, int pair_limit) {
  const bool any = precision.any_weights && scheme.bits == bits_of(scheme.type);
  scheme.narrow = scheme.narrow && !any;
  return {precision.name, scheme, any || !scheme.symmetric, !scheme.symmetric || !precision.activations, pair_limit};
}

/// The grid's scales in a form whose codes reach every one of `steps`, or fall short by at most `slack`.
std::optional<Encoding> placed(const Encoding& grid, const std::vector<Range>& steps, const Form& form, float slack) {
  Encoding encoding{form.scheme, grid.scale};
  encoding.scheme.granularity = grid.scheme.granularity;
  encoding.scheme.scale_type = DType::Float32;
  const auto fits = [&] {
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].min + slack < encoding.steps(i).min || steps[i].max - slack > encoding.steps(i).max) return false;
    }
    return true;
  };
  const auto from_lowest = [&](Range own) { return form.scheme.lowest() - std::llround(own.min); };
  encoding.zero_point.assign(steps.size(), form.scheme.middle());
  if (fits()) return encoding;
  if (!form.any_zero || slack > 0) return std::nullopt;
  encoding.zero_point.assign(steps.size(), from_lowest(std::ranges::min(steps, {}, &Range::min)));
  if (fits()) return encoding;
  std::ranges::transform(steps, encoding.zero_point.begin(), from_lowest);
  return form.zero_by_block && fits() ? std::optional(encoding) : std::nullopt;
}

class GridPinner {
 public:
  GridPinner(Plan& plan, Learned& learned, const Format& format, const Target& target)
      : plan_(plan),
        graph_(learned.graph),
        ledger_(learned.ledger),
        format_(format),
        target_(target),
        uses_(graph_),
        limits_(value_limits(graph_, format)) {}

  /// Returns why the scales are lost; nothing if they are kept.
  std::string pin(ValueId value, Encoding grid) {
    if (uses_.readers(value).empty()) return "they are folded into other constants";
    const Use use = uses_.readers(value)[0];
    const Traits traits = format_.traits(graph_, graph_.nodes[use.node]);
    const QuantizerId id = plan_.id_at(Port::input(use.node, use.index));
    if (id == kNone) return "their nodes stay float, and have the rounded values";
    const auto* observed = std::get_if<Observed>(&plan_.quantizers[id].source);
    if (observed == nullptr || observed->values.size() != 1) return "their kernels dictate another scale";

    if (std::ranges::min(grid.scale) == std::ranges::max(grid.scale) &&
        plan_.quantizers[id].encoding.scheme.granularity.per_tensor()) {
      grid = {.scale = {grid.scale[0]}};
    }
    if (!grid.scheme.granularity.per_tensor()) {
      if (plan_.quantizers[id].encoding.scheme.granularity.per_tensor()) return "they can have only one scale";
      if (grid.scheme.granularity.channel_axis() != (traits.weighted() ? traits.weight_axis : 0)) {
        return "their scales do not lie along the output channels";
      }
    }
    return pin(use, traits, grid) ? "" : "the target has no codes for their steps and zero points";
  }

 private:
  bool pin(Use use, const Traits& traits, const Encoding& grid) {
    Value& value = graph_.values[graph_.nodes[use.node].inputs[use.index]];
    std::vector<Range> steps = block_ranges(value.data, grid.scheme.granularity);
    for (size_t i = 0; i < steps.size(); ++i) steps[i] = in_steps(steps[i].hull({0, 0}), grid.scale[i]);
    const std::vector<Form> forms = forms_for(use, traits, grid);
    for (const Form& form : forms) {
      const std::optional<Encoding> encoding = placed(grid, steps, form, 0);
      if (!encoding) continue;
      if (!pairs_fit(quantize(value.data, *encoding), traits, form.pair_limit)) continue;
      if (&form != forms.data()) ledger_.retyped[std::string(to_text(form.scheme.type))].push_back(value.name);
      return hold(use, *encoding, form);
    }
    for (const Form& form : forms) {
      const std::optional<Encoding> encoding = placed(grid, steps, form, 1);
      if (!encoding) continue;
      // Moving codes until their pairs fit would undo what was learned.
      const Tensor codes = quantize(value.data, *encoding);
      if (!pairs_fit(codes, traits, form.pair_limit)) ledger_.saturating.push_back(value.name);
      const Tensor moved = dequantize(codes, *encoding);
      count_moves(value, moved, grid);
      value.data = moved;
      return hold(use, *encoding, form);
    }
    return false;
  }

  void count_moves(const Value& value, const Tensor& moved, const Encoding& grid) {
    Encoding wide{Scheme::of(DType::Int32), grid.scale, std::vector<int64_t>(grid.scale.size())};
    wide.scheme.granularity = grid.scheme.granularity;
    const std::vector<int32_t> before = quantize(value.data, wide).to_vector<int32_t>();
    const std::vector<int32_t> after = quantize(moved, wide).to_vector<int32_t>();
    if (before == after) return;
    for (size_t i = 0; i < before.size(); ++i) ledger_.nudged_codes += before[i] != after[i] ? 1 : 0;
    ledger_.nudged.push_back(value.name);
  }

  /// The planned one comes first.
  std::vector<Form> forms_for(Use use, const Traits& traits, const Encoding& grid) const {
    const Quantizer& planned = plan_.quantizers[plan_.id_at(Port::input(use.node, use.index))];
    const Precision& own = target_.precision(plan_.decisions[use.node].precision);
    const Scheme& scheme = planned.encoding.scheme;
    if (traits.roles[use.index] != Role::Weight && own.activations) return {{own.name, scheme, !scheme.symmetric}};

    const int room = has_narrow_input(use.node, traits) ? 2 : 1;
    std::vector<Form> forms{form_of(own, accepted(scheme, target_), room * planned.pair_limit)};
    if (own.any_weights && !own.activations) forms.push_back(form_of(own, Scheme::of(DType::UInt8), 0));
    const auto reads = [](const Precision& precision) {
      const Scheme input = precision.activations.value_or(Scheme::of(DType::Float32));
      return std::tuple(input.type, precision.dynamic, precision.bias);
    };
    for (const Precision& other : target_.precisions) {
      const bool takes_op =
          other.ops.empty() || std::ranges::count(other.ops, qualified_op(graph_.nodes[use.node])) > 0;
      if (reads(other) != reads(own) || !takes_op || !is_integer(other.weights.type) || other.weights.bits < 8)
        continue;
      if (&other == &own || (!other.per_channel && !grid.scheme.granularity.per_tensor())) continue;
      forms.push_back(
          form_of(other, accepted(other.weights, target_), traits.depthwise() ? 0 : room * other.pair_limit));
    }
    return forms;
  }

  bool has_narrow_input(NodeId layer, const Traits& traits) const {
    const int slot = traits.find(Role::Data);
    const Encoding* input = plan_.encoding_at(Port::input(layer, slot));
    return input != nullptr && spares_top_bit(*input, limits_[graph_.nodes[layer].inputs[slot]]);
  }

  bool hold(Use use, const Encoding& encoding, const Form& form) {
    const QuantizerId id = plan_.id_at(Port::input(use.node, use.index));
    plan_.quantizers[id] = {encoding, Pinned{}};
    plan_.decisions[use.node].precision = form.precision;
    for (int i = 0; i < std::ssize(graph_.nodes[use.node].inputs); ++i) {
      const QuantizerId bias = plan_.id_at(Port::input(use.node, i));
      const auto* product = bias != kNone ? std::get_if<ProductOf>(&plan_.quantizers[bias].source) : nullptr;
      if (product != nullptr && product->weight == id && encoding.scheme.granularity.per_tensor()) {
        plan_.quantizers[bias].encoding.scheme.granularity = {};
      }
    }
    return true;
  }

  Plan& plan_;
  Graph& graph_;
  Ledger& ledger_;
  const Format& format_;
  const Target& target_;
  Uses uses_;
  std::vector<Range> limits_;
};

}  // namespace

void pin_to_grids(Plan& plan, Learned& learned, const Format& format, const Target& target) {
  GridPinner pinner(plan, learned, format, target);
  std::erase_if(learned.grids, [&](const auto& entry) {
    const std::string loss = pinner.pin(entry.first, entry.second);
    if (!loss.empty()) learned.ledger.lost[loss].push_back(learned.graph.values[entry.first].name);
    return !loss.empty();
  });
  learned.ledger.constants = learned.grids.size();
}

void count_raised_scales(Learned& learned, const Plan& pinned, const Plan& fitted) {
  const Uses uses(learned.graph);
  for (const auto& [value, grid] : learned.grids) {
    const Use use = uses.readers(value).at(0);
    const Port port = Port::input(use.node, use.index);
    if (pinned.encoding_at(port)->scale == fitted.encoding_at(port)->scale) continue;
    --learned.ledger.constants;
    learned.ledger
        .lost["channels with tiny weights need a larger one, or their bias would overflow; the others keep theirs"]
        .push_back(learned.graph.values[value].name);
  }
}

}  // namespace bitwright
