#include "bitwright/algorithms/layer_pairs.h"

#include <array>
#include <set>
#include <unordered_map>

#include "bitwright/algorithms/weight_rows.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/precisions.h"

namespace bitwright {
namespace {

/// What quantizers put after the names of nodes and values.
constexpr std::array<std::string_view, 8> kSuffixes{
    "", "_quant", "_quantized", "_QuantizeLinear_Output", "_QuantizeLinear_Input", "_q", "_raw", "_int8"};
/// How many readers of one value are compared by their weights.
constexpr size_t kMostCandidates = 32;

struct Side {
  explicit Side(const TypedModel& model) : graph(model.graph), uses(graph), fixed(graph.values.size()) {
    for (size_t id = 0; id < fixed.size(); ++id) fixed[id] = static_cast<bool>(graph.values[id].data);
    for (const Node& node : graph.nodes) {
      traits.push_back(model.format->traits(graph, node));
      if (!computed(node).empty() || !node.bodies().empty()) continue;
      for (const ValueId id : node.outputs) {
        if (id != kNone) fixed[id] = true;
      }
    }
  }

  std::vector<ValueId> computed(const Node& node) const {
    std::vector<ValueId> inputs = node.inputs;
    std::erase_if(inputs, [&](ValueId id) { return id == kNone || fixed[id]; });
    return inputs;
  }

  ValueId output(NodeId id) const { return graph.nodes[id].outputs.empty() ? kNone : graph.nodes[id].outputs[0]; }
  bool clamps(NodeId id) const { return id != kNone && traits[id].kind == OpKind::Clamp && output(id) != kNone; }
  bool shifts(NodeId id) const {
    if (id == kNone || output(id) == kNone || computed(graph.nodes[id]).size() != 1) return false;
    return traits[id].adds || graph.nodes[id].is("BatchNormalization");
  }

  /// Whether it puts several inputs on one grid that not all of them were on.
  bool regrids(NodeId id) const {
    const std::optional<Encoding>& grid = graph.values[output(id)].encoding;
    const std::vector<ValueId> inputs = computed(graph.nodes[id]);
    if (traits[id].kind != OpKind::Move || !grid || inputs.size() < 2) return false;
    return std::ranges::any_of(inputs, [&](ValueId input) {
      const NodeId producer = uses.producer(input);
      const bool converted = producer != kNone && is_conversion(graph.nodes[producer]);
      return converted || !graph.values[input].encoding || !graph.values[input].encoding->same_meaning(*grid);
    });
  }

  /// The one node that reads a node's result, past conversions; else kNone.
  NodeId next(NodeId id) const {
    do {
      id = output(id) == kNone ? kNone : uses.only_reader(output(id));
    } while (id != kNone && is_conversion(graph.nodes[id]));
    return id;
  }

  /// The last of the biases, batch norms and the clamp that follow a node.
  NodeId end_of(NodeId id) const {
    const bool weighted = traits[id].weighted();
    while (weighted && traits[id].clamp == Range::unbounded() && shifts(next(id))) id = next(id);
    return clamps(next(id)) && !clamps(id) ? next(id) : id;
  }

  WeightRows rows(NodeId id) const { return {graph, graph.nodes[id], traits[id]}; }

  const Graph& graph;
  Uses uses;
  std::vector<bool> fixed;  ///< By value: it follows from constants alone.
  std::vector<Traits> traits;
};

class Matcher {
 public:
  Matcher(const TypedModel& original, const TypedModel& quantized)
      : float_(original),
        own_(quantized),
        precisions_(precisions_of(quantized.graph, *quantized.format)),
        origins_(own_.graph.values.size(), kNone),
        taken_(float_.graph.nodes.size()),
        done_(own_.graph.nodes.size()) {
    for (NodeId id = 0; id < float_.graph.node_count(); ++id) {
      const Node& node = float_.graph.nodes[id];
      named_.emplace(float_.graph.label(node).name, id);
      if (float_.output(id) != kNone) named_.emplace(float_.graph.values[float_.output(id)].name, id);
      for (const Label& label : node.absorbed) named_.emplace(label.name, id);
    }
  }

  std::vector<LayerPair> run() {
    pair_inputs();
    for (NodeId id = 0; id < own_.graph.node_count(); ++id) {
      const std::vector<ValueId> inputs = own_.computed(own_.graph.nodes[id]);
      if (done_[id] || inputs.empty() || own_.output(id) == kNone) continue;
      NodeId match = kNone;
      if (!is_conversion(own_.graph.nodes[id])) match = by_name(id);
      if (!is_conversion(own_.graph.nodes[id]) && match == kNone) match = by_structure(id, inputs);
      if (match != kNone) {
        pair(id, match);
      } else {
        // What the float model lacks, such as a conversion or a smoothing factor, stands for what it reads.
        origins_[own_.output(id)] = origins_[inputs[0]];
      }
    }
    for (size_t i = 0; i < pairs_.size(); ++i) {
      find_readers(pairs_[i], results_[i]);
      pairs_[i].may_be_rescaled &= any_changed_;
    }
    return std::move(pairs_);
  }

 private:
  void pair_inputs() {
    const std::vector<ValueId> wanted = float_.graph.feeds();
    const std::vector<ValueId> feeds = own_.graph.feeds();
    for (size_t i = 0; i < std::min(feeds.size(), wanted.size()); ++i) {
      const auto same = std::ranges::find(wanted, own_.graph.values[feeds[i]].name,
                                          [&](ValueId id) { return float_.graph.values[id].name; });
      origins_[feeds[i]] = same != wanted.end() ? *same : wanted[i];
    }
  }

  bool fits(NodeId id, NodeId match) const {
    if (taken_[match] || float_.output(match) == kNone) return false;
    const Traits& a = own_.traits[id];
    const Traits& b = float_.traits[match];
    if (a.weighted() && b.weighted()) return a.output_channels == b.output_channels;
    return own_.graph.nodes[id].op == float_.graph.nodes[match].op || (a.averages && b.averages);
  }

  NodeId by_name(NodeId id) const {
    const Node& node = own_.graph.nodes[id];
    for (const std::string& name : {own_.graph.label(node).name, own_.graph.values[node.outputs[0]].name}) {
      for (const std::string_view suffix : kSuffixes) {
        const auto found =
            name.ends_with(suffix) ? named_.find(name.substr(0, name.size() - suffix.size())) : named_.end();
        NodeId match = found != named_.end() ? found->second : kNone;
        // A node that absorbed its bias or its clamp may have the name of that one's output.
        while (match != kNone && !fits(id, match) && !taken_[match] && (float_.clamps(match) || float_.shifts(match))) {
          const std::vector<ValueId> inputs = float_.computed(float_.graph.nodes[match]);
          match = inputs.empty() ? kNone : float_.uses.producer(inputs[0]);
        }
        if (match != kNone && fits(id, match)) return match;
      }
    }
    return kNone;
  }

  NodeId by_structure(NodeId id, const std::vector<ValueId>& inputs) const {
    if (origins_[inputs[0]] == kNone) return kNone;
    std::vector<NodeId> candidates;
    for (const Use& use : float_.uses.readers(origins_[inputs[0]])) {
      if (candidates.size() == kMostCandidates || !fits(id, use.node)) continue;
      const std::vector<ValueId> theirs = float_.computed(float_.graph.nodes[use.node]);
      const auto reads = [&](ValueId input) {
        return origins_[input] == kNone || std::ranges::count(theirs, origins_[input]) > 0;
      };
      if (theirs.size() == inputs.size() && std::ranges::all_of(inputs, reads)) candidates.push_back(use.node);
    }
    if (candidates.size() < 2) return candidates.empty() ? kNone : candidates[0];
    const WeightRows rows = own_.rows(id);
    return std::ranges::max(candidates, {}, [&](NodeId match) { return rows.likeness(float_.rows(match)); });
  }

  void pair(NodeId id, NodeId match) {
    taken_[match] = true;
    const Node& node = own_.graph.nodes[id];
    const Traits& traits = own_.traits[id];
    const std::vector<ValueId>& outputs = float_.graph.nodes[match].outputs;
    for (size_t i = 0; i < std::min(node.outputs.size(), outputs.size()); ++i) {
      if (node.outputs[i] != kNone) origins_[node.outputs[i]] = outputs[i];
    }
    const std::string& precision = precisions_[id];
    const bool joins = traits.adds && own_.computed(node).size() > 1;
    const bool matters = traits.weighted() || joins || precision != kFloat || own_.regrids(id);
    if (traits.kind == OpKind::Move && traits.table_slot < 0 && !own_.regrids(id)) return;
    if (!matters || precision == kNoPrecision) return;

    const NodeId float_end = float_.end_of(match);
    // Codes that start at a clamp's limit have done its work, so a sum after them is no bias.
    const std::optional<Encoding>& held = own_.graph.values[own_.output(id)].encoding;
    const bool saturates = held && held->scale.size() == 1 && held->range().min >= float_.traits[float_end].clamp.min;
    const NodeId end = float_.clamps(float_end) && saturates && own_.shifts(own_.next(id)) ? id : own_.end_of(id);
    for (NodeId at = id; at != end; done_[at] = true) at = own_.uses.only_reader(own_.output(at));
    for (NodeId at = match; at != float_end; taken_[at] = true) at = float_.next(at);
    const Value& result = own_.graph.values[own_.output(end)];
    results_.push_back(origins_[own_.output(end)] = float_.output(float_end));
    pair_of_[match] = pairs_.size();
    const bool convolves = !traits.window.kernel.empty();
    const int64_t depth = traits.input_channels / traits.groups;
    const WeightRows rows = own_.rows(id);
    const std::vector<bool> changed = rows.changed_from(float_.rows(match));
    const bool has_changed = std::ranges::count(changed, true) > 0;
    any_changed_ |= has_changed;
    pairs_.push_back({.label = float_.graph.label(float_.graph.nodes[match]),
                      .precision = precision,
                      .float_value = float_.graph.values[results_.back()].name,
                      .quantized_value = result.name,
                      .encoding = result.encoding,
                      .clamp = float_.traits[float_end].clamp,
                      .products = convolves ? traits.window.width() : depth,
                      .may_be_rescaled = (has_changed || changed.empty()) && !float_.uses.returned(results_.back()),
                      .copies = rows.copies(changed)});
  }

  void find_readers(LayerPair& pair, ValueId result) const {
    constexpr size_t kMostMoves = 16;
    std::set<NodeId> seen;
    for (std::vector pending{result}; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      for (const Use& use : float_.uses.readers(value)) {
        const Node& node = float_.graph.nodes[use.node];
        if (!seen.insert(use.node).second) continue;
        if (const auto found = pair_of_.find(use.node); found != pair_of_.end()) {
          pair.readers.push_back(found->second);
        } else if (float_.traits[use.node].kind == OpKind::Move && pair.moves.size() < kMostMoves) {
          pair.moves.push_back(float_.graph.label(node).name);
          std::ranges::remove_copy(node.outputs, std::back_inserter(pending), kNone);
        }
      }
    }
  }

  Side float_;
  Side own_;
  std::vector<std::string> precisions_;
  std::unordered_map<std::string, NodeId> named_;  ///< The float model's nodes.
  std::vector<ValueId> origins_;                   ///< By value of the quantized model: the float model's, or kNone.
  std::vector<bool> taken_;                        ///< By node of the float model.
  std::vector<bool> done_;                         ///< By node of the quantized model.
  std::vector<LayerPair> pairs_;
  std::vector<ValueId> results_;  ///< By pair, in the float model.
  std::unordered_map<NodeId, size_t> pair_of_;
  bool any_changed_ = false;  ///< Whether more than rounding was done to some layer's weights.
};

}  // namespace

std::vector<LayerPair> pair_layers(const TypedModel& original, const TypedModel& quantized) {
  return Matcher(original, quantized).run();
}

}  // namespace bitwright
