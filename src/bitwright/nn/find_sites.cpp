#include "bitwright/nn/find_sites.h"

#include <algorithm>
#include <set>

#include "bitwright/nn/counterparts.h"
#include "bitwright/plan/assign.h"

namespace bitwright::nn {
namespace {

/// Whether a weight has a scale for each of its layer's output channels.
bool is_by_output(const Scheme& scheme, const Traits& traits) {
  return !scheme.granularity.per_tensor() && traits.weight_axis >= 0;
}

class SiteFinder {
 public:
  SiteFinder(const Graph& prepared, const Format& format, const Graph& traced, Bits bits)
      : prepared_(prepared), traced_(traced), bits_(bits), uses_(prepared), counterparts_(prepared, traced) {
    for (const Node& node : prepared.nodes) traits_.push_back(format.traits(prepared, node));
  }

  /// Leaves in float the nodes of `plan` that cannot be trained so. Returns whether there were any.
  bool avoid_obstacles(Choices& choices, const Plan& plan) const {
    bool found = false;
    for (NodeId id = 0; id < prepared_.node_count(); ++id) {
      if (!plan.decisions[id].quantized() || can_train(plan, id)) continue;
      choices.nodes[id] = {std::string(kFloat), "it cannot be trained as integers"};
      found = true;
    }
    return found;
  }

  Sites run(const Plan& plan) {
    sites_.names = name_counts(traced_);
    const std::vector<QuantizerId> written = written_grids(plan);
    for (const ValueId id : prepared_.feeds()) add_written(plan, id, written[id]);
    for (NodeId id = 0; id < prepared_.node_count(); ++id) {
      const Node& node = prepared_.nodes[id];
      bool rounds = traits_[id].kind != OpKind::Move || traits_[id].clamp != Range::unbounded();
      for (const int i : traits_[id].all(node, Role::Data)) {
        const QuantizerId grid = plan.id_at(Port::input(id, i));
        rounds = rounds || grid == kNone || grid != plan.id_at(Port::output(id, 0));
        if (grid != kNone && grid != written[node.inputs[i]] && i != weight_slot(plan, id)) add_read(plan, id, i);
      }
      if (weight_slot(plan, id) >= 0) add_weight(plan, id);
      for (const ValueId output : node.outputs) {
        if (output != kNone && rounds) add_written(plan, output, written[output]);
      }
    }
    return std::move(sites_);
  }

 private:
  /// The input that is a quantized weight, or a table with a scale per row; else -1.
  int weight_slot(const Plan& plan, NodeId id) const {
    const int slot = traits_[id].kind == OpKind::Layer ? traits_[id].find(Role::Weight) : traits_[id].table_slot;
    if (slot < 0 || plan.id_at(Port::input(id, slot)) == kNone) return -1;
    return traits_[id].kind == OpKind::Layer || plan.id_at(Port::output(id, 0)) == kNone ? slot : -1;
  }

  bool can_train(const Plan& plan, NodeId id) const {
    if (prepared_.nodes[id].body != kMainBody || traits_[id].kind == OpKind::Recurrent) return false;
    if (weight_slot(plan, id) < 0) return true;
    const QuantizerId input = plan.id_at(Port::input(id, traits_[id].find(Role::Data)));
    if (input != kNone && std::holds_alternative<Dynamic>(plan.quantizers[input].source)) return false;
    const std::optional<TracedLayer> layer = counterparts_.layer(id);
    const Scheme& scheme = plan.encoding_at(Port::input(id, weight_slot(plan, id)))->scheme;
    return layer && is_signed(scheme.type) && (is_by_output(scheme, traits_[id]) || !layer->scaled);
  }

  /// By value. One that is written as floats and read only as one kind of codes counts as written so, which lets its
  /// rounding fuse with a clamp, and come ahead of any dropout.
  std::vector<QuantizerId> written_grids(const Plan& plan) const {
    std::vector<QuantizerId> written(prepared_.values.size(), kNone);
    for (const auto& [port, id] : plan.at) {
      if (port.side == Port::Side::Output) written[prepared_.nodes[port.owner].outputs[port.index]] = id;
      if (port.side == Port::Side::BodyInput) written[prepared_.bodies[port.owner].inputs[port.index]] = id;
    }
    for (ValueId id = 0; id < std::ssize(written); ++id) {
      if (written[id] != kNone || prepared_.constant(id) != nullptr || uses_.returned(id)) continue;
      std::set<QuantizerId> read;
      for (const auto [node, index] : uses_.readers(id)) {
        if (traits_[node].roles[index] != Role::ShapeOnly) read.insert(plan.id_at(Port::input(node, index)));
      }
      if (read.size() == 1) written[id] = *read.begin();
    }
    return written;
  }

  void add(const Plan& plan, ActivationSite site, ValueId value) {
    const Quantizer& quantizer = plan.quantizers[site.grid];
    ActivationGrid grid{prepared_.values[value].name, quantizer.encoding.scheme, quantizer.bounds};
    if (std::holds_alternative<Pinned>(quantizer.source)) grid.fixed = quantizer.encoding;
    // A constant that has a scale to itself, such as a bias that is added, keeps all its bits.
    if (!observed_values(prepared_, quantizer).empty()) grid.scheme.bits = bits_.activations;
    if (!sites_.grids.contains(site.grid)) {
      grid.name = namer_.free_name(grid.name);
      sites_.grids.emplace(site.grid, std::move(grid));
    }
    sites_.activations.push_back(std::move(site));
  }

  void add_written(const Plan& plan, ValueId id, QuantizerId grid) {
    if (grid == kNone) return;
    const auto [side, node, index] = counterparts_.writer(id);
    add(plan, {side, node == kNone ? "" : site_name(traced_.nodes[node]), index, grid}, id);
  }

  void add_read(const Plan& plan, NodeId id, int index) {
    const ValueId value = prepared_.nodes[id].inputs[index];
    for (const Use& use : counterparts_.readers(id, value)) {
      add(plan, {Port::Side::Input, site_name(traced_.nodes[use.node]), use.index, plan.id_at(Port::input(id, index))},
          value);
    }
  }

  void add_weight(const Plan& plan, NodeId id) {
    const int slot = weight_slot(plan, id);
    const QuantizerId planned = plan.id_at(Port::input(id, slot));
    const Shape& shape = prepared_.values[prepared_.nodes[id].inputs[slot]].data.shape();
    Scheme scheme = plan.quantizers[planned].encoding.scheme;
    scheme.bits = std::min(scheme.bits, bits_.weights);
    scheme.symmetric = scheme.narrow = true;
    // Weights move as they train, so any two codes must keep a limit on pairs.
    const int limit = plan.quantizers[planned].pair_limit;
    while (limit > 0 && 2 * scheme.highest() > limit) --scheme.bits;

    const TracedLayer layer = counterparts_.layer(id).value();
    const bool rounds_bias = plan.id_at(Port::input(id, traits_[id].bias_slot)) != kNone;
    sites_.weights.push_back(
        {.node = site_name(traced_.nodes[layer.node]),
         .index = layer.index,
         .scheme = scheme,
         .axis = is_by_output(scheme, traits_[id]) ? layer.axis : scheme.granularity.channel_axis(),
         .rank = static_cast<int>(shape.size()),
         .channels = element_count(scheme.granularity.blocks(shape)),
         .input_grid = rounds_bias ? plan.id_at(Port::input(id, traits_[id].find(Role::Data))) : kNone,
         .folded = layer.folded,
         .planned = planned});
  }

  const Graph& prepared_;
  const Graph& traced_;
  Bits bits_;
  Uses uses_;
  Counterparts counterparts_;
  std::vector<Traits> traits_;
  Sites sites_;
  Graph names_;
  Builder namer_{names_};
};

}  // namespace

SitedPlan find_sites(const Graph& prepared, const Format& format, const Target& target, Choices choices,
                     const Graph& traced, Bits bits) {
  SiteFinder finder(prepared, format, traced, bits);
  Plan plan = assign(prepared, format, target, choices);
  while (finder.avoid_obstacles(choices, plan)) plan = assign(prepared, format, target, choices);
  Sites sites = finder.run(plan);
  return {std::move(plan), std::move(sites)};
}

}  // namespace bitwright::nn
