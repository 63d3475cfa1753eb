#include "bitwright/plan/trade_off.h"

#include "bitwright/plan/forms.h"
#include "bitwright/plan/given_ranges.h"
#include "bitwright/plan/placement.h"

namespace bitwright {
namespace {

constexpr size_t kNoSite = SIZE_MAX;

/// Those that could follow `main`: its own wider weights, 16-bit activations, and float activations.
std::vector<const Precision*> finer_precisions(const Graph& graph, const Target& target, const Precision& main) {
  const int64_t opset = graph.opsets.contains("") ? graph.opsets.at("") : 0;
  std::vector<const Precision*> finer;
  for (const Precision& own : target.precisions) {
    if (own.computes || own.opset > opset || bits_of(own.weights.type) < 8) continue;
    if (is_float(own.weights.type) && (main.activations || own.weights.type != DType::Float16)) continue;
    if (own.activations && own.activations->bits <= 8 && own.name != main.ends) continue;
    finer.push_back(&own);
  }
  return finer;
}

double weight_count(const Graph& graph, const Node& node, const Traits& traits) {
  std::vector<int> slots = traits.all(node, Role::Weight);
  if (traits.table_slot >= 0) slots.push_back(traits.table_slot);
  double count = 0;
  for (const int slot : slots) count += static_cast<double>(graph.values[node.inputs[slot]].data.size());
  return count;
}

Rung rung_of(const Precision& precision, const Costs& costs, const Traits& traits, double weights) {
  const int held = precision.activations ? precision.activations->bits : precision.computes ? 16 : 32;
  // Kernels for blocks of weights round their input in blocks too, which is about a bit finer than one range.
  const bool in_blocks = held == 32 && traits.dense() && !precision.block_sizes.empty();
  const int read = in_blocks ? 9 : held;
  return {.precision = precision.name,
          .read_bits = precision.dynamic ? 8 : read,
          .write_bits = held,
          .weight_bits = weights > 0 ? precision.weights.bits : 32,
          .time = costs.time(precision, traits.dense()),
          .bytes = weights * bits_of(precision.weights.type) / 8};
}

bool is_finer(const Rung& own, const Rung& other) {
  const std::array gains{own.read_bits - other.read_bits, own.write_bits - other.write_bits,
                         own.weight_bits - other.weight_bits};
  return std::ranges::min(gains) >= 0 && std::ranges::max(gains) > 0;
}

class Survey {
 public:
  Survey(const Graph& graph, const Format& format, const Target& target, const Costs& costs, const Plan& plan,
         const std::function<double(ValueId)>& elements)
      : graph_(graph),
        format_(format),
        target_(target),
        costs_(costs),
        plan_(plan),
        elements_(elements),
        uses_(graph),
        site_of_(graph.nodes.size(), kNoSite) {}

  TradeOff run(const Precision& main, const Choices& choices) {
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if (!plan_.decisions[id].quantized()) continue;
      if (!target_.precision(plan_.decisions[id].precision).computes || main.computes) add_site(id);
    }
    for (const Precision* precision : finer_precisions(graph_, target_, main)) add_rung(*precision, choices);
    for (Site& site : own_.sites) {
      const NodeId id = site.nodes[0];
      if (!target_.integer_only) site.rungs.push_back({.precision = std::string(kFloat), .bytes = 4 * weights_of(id)});
      if (is_named(choices, id)) site.rungs.resize(1);
    }
    add_activations();
    own_.conversion = costs_.conversion;
    return std::move(own_);
  }

 private:
  Traits traits_of(NodeId id) const { return format_.traits(graph_, graph_.nodes[id]); }
  double weights_of(NodeId id) const { return weight_count(graph_, graph_.nodes[id], traits_of(id)); }

  void add_site(NodeId id) {
    const Node& node = graph_.nodes[id];
    const Traits traits = traits_of(id);
    const NodeId before = traits.kind == OpKind::Clamp ? uses_.producer(node.inputs[0]) : kNone;
    if (before != kNone && site_of_[before] != kNoSite && plan_.id_at(Port::input(id, 0)) == kNone) {
      site_of_[id] = site_of_[before];
      own_.sites[site_of_[id]].nodes.push_back(id);
      return;
    }
    if (node.outputs.empty() || node.outputs[0] == kNone) return;
    const double weights = weights_of(id);
    const double products =
        traits.weighted() ? weights / std::max<double>(1, static_cast<double>(traits.output_channels)) : 0;
    const double work = traits.reshapes ? 0 : elements_(node.outputs[0]) * (products + costs_.element);
    if (join_twin(id, work)) return;
    site_of_[id] = own_.sites.size();
    own_.sites.push_back({.nodes = {id},
                          .rungs = {rung_of(target_.precision(plan_.decisions[id].precision), costs_, traits, weights)},
                          .has_weights = weights > 0,
                          .work = work});
    if (weights > 0) own_.noises.push_back({.values = {node.outputs[0]}, .writers = {site_of_[id]}});
  }

  /// The branches of a merged decoder have layers of the same name. They hold one matrix, a sample reaches only one of
  /// them, and a recipe cannot tell them apart, so they are raised together.
  bool join_twin(NodeId id, double work) {
    const Node& node = graph_.nodes[id];
    if (node.name.empty()) return false;
    const NodeId twin = first_named_.try_emplace({node.name, node.op, plan_.decisions[id].precision}, id).first->second;
    if (graph_.nodes[twin].body == node.body) return false;
    const size_t site = site_of_[id] = site_of_[twin];
    own_.sites[site].nodes.push_back(id);
    own_.sites[site].work += work;
    for (Noise& noise : own_.noises) {
      if (noise.writers[0] == site) noise.values.push_back(node.outputs[0]);
    }
    return true;
  }

  /// Placement says which nodes the target has a kernel for.
  void add_rung(const Precision& precision, Choices choices) {
    std::ranges::fill(choices.nodes, Decision{precision.name});
    choices.full_placement = true;
    const std::vector<Placed> placed = place(graph_, uses_, format_, target_, choices);
    for (Site& site : own_.sites) {
      const NodeId id = site.nodes[0];
      if (placed[id].decision.precision != precision.name || !(site.has_weights || precision.activations)) continue;
      if (placed[id].traits.table_slot >= 0 && precision.activations && !target_.integer_only) continue;
      const Rung rung = rung_of(precision, costs_, placed[id].traits, weights_of(id));
      if (is_finer(rung, site.rungs[0])) site.rungs.push_back(rung);
    }
  }

  /// By value: whether a node or the model's interface holds it in float.
  std::vector<bool> held_in_float() const {
    std::vector<bool> found(graph_.values.size());
    const auto look = [&](int32_t owner, Port::Side side, const std::vector<ValueId>& values) {
      for (int i = 0; i < std::ssize(values); ++i) {
        if (values[i] != kNone && plan_.id_at({owner, side, i}) == kNone) found[values[i]] = true;
      }
    };
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      look(id, Port::Side::Input, graph_.nodes[id].inputs);
      look(id, Port::Side::Output, graph_.nodes[id].outputs);
    }
    look(kMainBody, Port::Side::BodyInput, graph_.main().inputs);
    look(kMainBody, Port::Side::BodyOutput, graph_.main().outputs);
    return found;
  }

  void add_activations() {
    const std::vector<bool> in_float = held_in_float();
    const auto add_once = []<class T>(std::vector<T>& list, T item) {
      if (std::ranges::count(list, item) == 0) list.push_back(item);
    };
    // Only a static scale ties values together.
    std::map<std::pair<QuantizerId, ValueId>, Noise> noises;
    for (const auto& [port, id] : plan_.at) {
      const ValueId value = value_at(graph_, port);
      if (value == kNone || graph_.constant(value) != nullptr) continue;
      const Encoding& encoding = plan_.quantizers[id].encoding;
      Noise& noise = noises[encoding.scale.empty() ? std::pair(kNone, value) : std::pair(id, kNone)];
      noise.encoding = encoding;
      add_once(noise.values, value);
      noise.elements = std::max(noise.elements, elements_(value));
      noise.meets_float = noise.meets_float || in_float[value];
      if (port.is_end()) {
        noise.at_interface = true;
      } else if (site_of_[port.owner] != kNoSite) {
        add_once(port.side == Port::Side::Input ? noise.readers : noise.writers, site_of_[port.owner]);
      }
    }
    for (auto& [key, noise] : noises) {
      if (!noise.readers.empty() || !noise.writers.empty() || noise.at_interface)
        own_.noises.push_back(std::move(noise));
    }
  }

  const Graph& graph_;
  const Format& format_;
  const Target& target_;
  const Costs& costs_;
  const Plan& plan_;
  const std::function<double(ValueId)>& elements_;
  Uses uses_;
  std::vector<size_t> site_of_;  ///< By node.
  std::map<std::array<std::string, 3>, NodeId> first_named_;
  TradeOff own_;
};

}  // namespace

TradeOff trade_off_of(const Graph& graph, const Format& format, const Target& target, const Costs& costs,
                      const Precision& main, const Choices& choices, const Plan& plan,
                      const std::function<double(ValueId)>& elements) {
  return Survey(graph, format, target, costs, plan, elements).run(main, choices);
}

}  // namespace bitwright
