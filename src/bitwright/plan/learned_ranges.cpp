#include "bitwright/plan/learned_ranges.h"

#include <set>

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/fit.h"
#include "bitwright/plan/given_ranges.h"
#include "bitwright/plan/roundings.h"

namespace bitwright {
namespace {

class Pinner {
 public:
  Pinner(Plan& plan, const Graph& graph, const Format& format, bool fuses_clamps)
      : plan_(plan),
        graph_(graph),
        format_(format),
        fuses_clamps_(fuses_clamps),
        uses_(graph),
        limits_(value_limits(graph, format)),
        last_(last_roundings(graph, format)) {}

  void run(const std::vector<Range>& seen) {
    std::vector<std::set<ValueId>> held(plan_.quantizers.size());
    for (const auto& [port, id] : plan_.at) held[id].insert(value_at(graph_, port));
    for (QuantizerId id = 0; id < std::ssize(held); ++id) {
      Quantizer& quantizer = plan_.quantizers[id];
      if (observed_values(graph_, quantizer).empty()) continue;
      std::optional<Encoding> encoding = from_later(id, held[id], seen.empty() ? Range{} : seen[id]);
      if (!encoding) encoding = from_earlier(quantizer, held[id]);
      if (!encoding) continue;
      quantizer.encoding = std::move(*encoding);
      quantizer.source = Pinned{};
    }
  }

 private:
  /// A rounding's encoding in the quantizer's scheme, if that has the same steps and they reach over `range`.
  std::optional<Encoding> adopted(const Quantizer& quantizer, NodeId rounding, Range range) const {
    const Scheme& scheme = quantizer.encoding.scheme;
    Encoding encoding = rounding_encoding(graph_.nodes[rounding]);
    if (!reaches(encoding, range) || encoding.scheme.bits != scheme.bits) return std::nullopt;
    encoding.zero_point[0] += scheme.highest() - encoding.scheme.highest();
    encoding.scheme = scheme;
    if (scheme.symmetric && encoding.zero_point != encode(scheme, {range}).zero_point) return std::nullopt;
    return encoding;
  }

  /// Where the values of a quantizer go.
  struct Readers {
    std::vector<NodeId> roundings;
    Range rounded;  ///< What those can give.
    Range raw;      ///< What the other readers may see; empty if there are none.
    bool follows_clamp = false;
  };

  Readers readers_of(QuantizerId id, const std::set<ValueId>& values) const {
    Readers found;
    for (const ValueId value : values) {
      const NodeId producer = uses_.producer(value);
      if (producer != kNone && is_rounding(graph_.nodes[producer])) continue;  // It is only converted for this one.
      found.follows_clamp |= producer != kNone && format_.traits(graph_, graph_.nodes[producer]).kind == OpKind::Clamp;
      bool is_seen_raw = uses_.returned(value);
      for (const Use& use : uses_.readers(value)) {
        const Node& reader = graph_.nodes[use.node];
        const Traits traits = format_.traits(graph_, reader);
        // An average may share its input's scale too, but has a narrower range.
        const bool passes_on = plan_.id_at(Port::output(use.node, 0)) == id &&
                               (traits.kind == OpKind::Move || traits.kind == OpKind::Clamp);
        if (is_rounding(reader)) {
          found.roundings.push_back(use.node);
          found.rounded = found.rounded.hull(limits_[reader.outputs[0]]);
        } else if (!passes_on && traits.roles[use.index] != Role::ShapeOnly) {
          is_seen_raw = true;
        }
      }
      if (is_seen_raw) found.raw = found.raw.hull(limits_[value]);
    }
    return found;
  }

  std::optional<Encoding> from_later(QuantizerId id, const std::set<ValueId>& values, Range seen) const {
    constexpr float kLeastShare = 0.8F;  // Ranges from other data, or by another method, differ about this much.
    const Quantizer& quantizer = plan_.quantizers[id];
    auto [roundings, rounded, raw, follows_clamp] = readers_of(id, values);
    if (!raw.empty() && !seen.empty()) raw = {kLeastShare * seen.min, kLeastShare * seen.max};
    for (const NodeId rounding : roundings) {
      const std::optional<Encoding> encoding = adopted(quantizer, rounding, rounded.hull(raw));
      if (!encoding) continue;
      const bool saturates = quantizer.bounds.hull(encoding->range()) == quantizer.bounds;
      if (saturates || !fuses_clamps_ || !follows_clamp) return encoding;
    }
    if (roundings.empty() || !raw.empty()) return std::nullopt;
    return encoding_for(quantizer, graph_, rounded);
  }

  std::optional<Encoding> from_earlier(const Quantizer& quantizer, const std::set<ValueId>& values) const {
    const NodeId first = last_[*values.begin()];
    Range range;
    for (const ValueId value : values) {
      if (last_[value] == kNone ||
          rounding_encoding(graph_.nodes[last_[value]]).scale != rounding_encoding(graph_.nodes[first]).scale) {
        return std::nullopt;
      }
      range = range.hull(limits_[value]);
    }
    return adopted(quantizer, first, range);
  }

  Plan& plan_;
  const Graph& graph_;
  const Format& format_;
  bool fuses_clamps_;
  Uses uses_;
  std::vector<Range> limits_;
  std::vector<NodeId> last_;
};

}  // namespace

void pin_to_roundings(Plan& plan, const Graph& graph, const Format& format, bool fuses_clamps,
                      const std::vector<Range>& seen) {
  Pinner(plan, graph, format, fuses_clamps).run(seen);
}

void pin_within_roundings(Plan& plan, const Graph& graph, const Format& format) {
  const std::vector<Range> limits = value_limits(graph, format);
  Choices known;
  for (const Node& node : graph.nodes) {
    if (is_rounding(node)) known.ranges[node.outputs[0]] = {limits[node.outputs[0]], false};
  }
  imply_ranges(known.ranges, graph, format, true);
  pin_ranges(plan, graph, given_ranges(graph, plan, known));
}

bool leave_gaps(Choices& choices, const Graph& graph, const Format& format, const Plan& plan,
                const Decision& for_layers) {
  bool changed = false;
  const std::vector<bool> unknown = observing(graph, plan);
  for (const auto& [port, id] : plan.at) {
    if (!unknown[id]) continue;
    if (port.is_end()) {
      throw error("the model has no range for '{}', so it cannot be an integer input or output; give --data",
                  graph.values[value_at(graph, port)].name);
    }
    const Node& node = graph.nodes[port.owner];
    if (is_rounding(node)) continue;
    const bool is_layer = format.traits(graph, node).weighted();
    choices.nodes[port.owner] = is_layer ? for_layers : Decision{std::string(kFloat), std::string(kNoRange)};
    changed = true;
  }
  return changed;
}

}  // namespace bitwright
