#include "bitwright/nn/learned_constants.h"

#include <algorithm>
#include <set>

#include "bitwright/ir/uses.h"
#include "bitwright/plan/ends.h"

namespace bitwright::nn {
namespace {

/// The inputs that are parameters whatever a node's traits say. Those know a layer only if its weight is a constant as
/// it stands, and only the norms that the quantizer can fold into.
std::vector<int> parameter_slots(const Node& node) {
  static const std::map<std::string_view, std::vector<int>> slots{{"BatchNormalization", {1, 2}},
                                                                  {"Conv", {1, 2}},
                                                                  {"ConvTranspose", {1, 2}},
                                                                  {"Gemm", {1, 2}},
                                                                  {"GRU", {1, 2, 3}},
                                                                  {"GroupNormalization", {1, 2}},
                                                                  {"InstanceNormalization", {1, 2}},
                                                                  {"LSTM", {1, 2, 3}},
                                                                  {"MatMul", {0, 1}},
                                                                  {"RNN", {1, 2, 3}}};
  const auto found = slots.find(node.op);
  return found != slots.end() && node.domain.empty() ? found->second : std::vector<int>{};
}

/// A gain or an offset per channel, or else an embedding of positions if it `is_added`. Masks reach further.
bool looks_learned(const Tensor& data, bool is_added) {
  constexpr float kLeastMask = 1000;
  const Range range = block_ranges(data, {}).at(0);
  const bool is_vector = std::ranges::count(data.shape(), data.size()) == 1;
  return data.size() > 1 && (is_vector || (is_added && range.min < range.max)) &&
         std::ranges::all_of(data.values<float>(), [](float x) { return std::abs(x) < kLeastMask; });
}

class Finder {
 public:
  Finder(const Graph& graph, const Format& format) : graph_(graph), uses_(graph) {
    for (const Node& node : graph.nodes) traits_.push_back(format.traits(graph, node));
    for (NodeId id = 0; id < graph.node_count(); ++id) weights_.push_back(weights_of(id));
  }

  std::vector<ValueId> run() const {
    const std::vector<bool> after = beyond_layers(true);
    const std::vector<bool> before = beyond_layers(false);
    std::vector<ValueId> found;
    std::set<ValueId> seen;
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if (graph_.nodes[id].body != kMainBody) continue;
      const bool inner = weights_[id].empty() && ((after[id] && before[id]) || is_bias(id));
      for (const ValueId constant : inner ? operands_of(id) : weights_[id]) {
        if (seen.insert(constant).second) found.push_back(constant);
      }
    }
    return found;
  }

 private:
  /// The float32 constant that a value is, or is a rearrangement of; else kNone.
  ValueId stored(ValueId id) const {
    while (id != kNone && graph_.constant(id) == nullptr) {
      const NodeId producer = uses_.producer(id);
      id = producer != kNone && traits_[producer].kind == OpKind::Move ? graph_.nodes[producer].input(0) : kNone;
    }
    return id != kNone && graph_.values[id].dtype == DType::Float32 && graph_.values[id].data.size() > 0 ? id : kNone;
  }

  std::vector<ValueId> weights_of(NodeId id) const {
    const Node& node = graph_.nodes[id];
    const Traits& traits = traits_[id];
    std::vector<int> slots = parameter_slots(node);
    slots.insert(slots.end(), {traits.gain_slot, traits.offset_slot, traits.table_slot});
    if (traits.kind == OpKind::Layer) slots.insert(slots.end(), {traits.find(Role::Weight), traits.bias_slot});
    // A table that is too small to be worth quantizing is learned all the same.
    const Tensor* picked = graph_.constant(node.input(0));
    if ((node.is("Gather") || node.is("GATHER")) && picked != nullptr && picked->rank() == 2) slots.push_back(0);
    std::vector<ValueId> found;
    for (const int slot : slots) {
      if (slot >= 0 && stored(node.input(slot)) != kNone) found.push_back(stored(node.input(slot)));
    }
    return found;
  }

  std::vector<ValueId> operands_of(NodeId id) const {
    std::vector<ValueId> found;
    for (const int slot : traits_[id].all(graph_.nodes[id], Role::Data)) {
      const ValueId constant = stored(graph_.nodes[id].inputs[slot]);
      if (constant != kNone && looks_learned(graph_.values[constant].data, traits_[id].adds)) found.push_back(constant);
    }
    return found;
  }

  bool is_bias(NodeId id) const {
    return traits_[id].adds && std::ranges::any_of(graph_.nodes[id].inputs, [&](ValueId input) {
             return input != kNone && uses_.producer(input) != kNone && !weights_[uses_.producer(input)].empty();
           });
  }

  /// By node: whether one with weights lies on a path that leads to it, or else away from it.
  std::vector<bool> beyond_layers(bool forward) const {
    std::vector<bool> layers;
    for (const std::vector<ValueId>& own : weights_) layers.push_back(!own.empty());
    return beyond(graph_, layers, forward);
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<Traits> traits_;
  std::vector<std::vector<ValueId>> weights_;  ///< By node.
};

}  // namespace

std::vector<ValueId> learned_constants(const Graph& graph, const Format& format) { return Finder(graph, format).run(); }

}  // namespace bitwright::nn
