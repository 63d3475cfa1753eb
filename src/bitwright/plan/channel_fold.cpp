#include "bitwright/plan/channel_fold.h"

namespace bitwright {

FoldFinder::FoldFinder(const Graph& graph, const Format& format, const Plan& plan)
    : graph_(graph), plan_(plan), uses_(graph), shares_matrix_(graph.nodes.size()) {
  for (const Node& node : graph.nodes) traits_.push_back(format.traits(graph, node));
  for (const auto& set : shared_matrices(graph, format, plan)) {
    for (const MatrixUse& use : set) shares_matrix_[use.node] = true;
  }
}

std::optional<ChannelFold> FoldFinder::before(ValueId input, const DenseGroup& group) const {
  const auto reads_it = [&](const MatrixUse& layer) {
    return graph_.nodes[layer.node].inputs[traits_[layer.node].find(Role::Data)] == input;
  };
  if (std::cmp_not_equal(readers_of_numbers(input), std::ranges::count_if(group.layers, reads_it))) return std::nullopt;
  return walk(input, group.channels, {}, true);
}

ValueId FoldFinder::bias_of(const MatrixUse& layer) const {
  const Node& node = graph_.nodes[layer.node];
  const Traits& traits = traits_[layer.node];
  if (traits.bias_slot >= 0 && node.input(traits.bias_slot) != kNone) return node.inputs[traits.bias_slot];
  const NodeId next = uses_.only_reader(node.outputs[0]);
  if (next == kNone || !traits_[next].adds) return kNone;
  const std::vector<ValueId>& terms = graph_.nodes[next].inputs;
  const auto found =
      std::ranges::find_if(terms, [&](ValueId id) { return is_per_channel(id, traits.output_channels); });
  return found == terms.end() ? kNone : *found;
}

std::optional<ChannelFold> FoldFinder::walk(ValueId value, int64_t channels, ChannelFold fold, bool can_shift) const {
  const NodeId id = uses_.producer(value);
  if (id == kNone || graph_.nodes[id].outputs[0] != value || plan_.id_at(Port::output(id, 0)) != kNone)
    return std::nullopt;
  const Node& node = graph_.nodes[id];
  const Traits& traits = traits_[id];
  if (traits.clamp != Range::unbounded() || !traits.obstacle.empty()) return std::nullopt;
  const auto take_term = [&](ValueId term) {
    fold.constants.push_back(term);
    if (can_shift && fold.offset == kNone) fold.offset = term;
  };

  if (traits.dense()) {
    const MatrixUse layer = matrix_use(id, traits).value();
    const Encoding* weight = plan_.encoding_at(layer.port());
    const bool rows_are_free = !shares_matrix_[id] && (weight == nullptr || !weight->scheme.granularity.per_tensor());
    if (!rows_are_free || traits.output_channels != channels) return std::nullopt;
    if (traits.bias_slot >= 0 && node.input(traits.bias_slot) != kNone) take_term(node.inputs[traits.bias_slot]);
    fold.layer = layer;
    return fold;
  }
  if (traits.gain_slot >= 0) {
    const ValueId term = traits.offset_slot >= 0 ? node.input(traits.offset_slot) : kNone;
    if (!is_per_channel(node.input(traits.gain_slot), channels)) return std::nullopt;
    if (term != kNone && !is_per_channel(term, channels)) return std::nullopt;
    if (term != kNone) take_term(term);
    fold.constants.push_back(node.inputs[traits.gain_slot]);
    return fold;
  }
  // Both ends of the walk have the channels on their last axis, so no reshape between them can mix channels.
  if (traits.reshapes) return step_to(node.inputs[0], channels, fold, can_shift);
  if (!(traits.adds || traits.multiplies) || node.inputs.size() != 2) return std::nullopt;
  for (const int i : {0, 1}) {
    if (!is_per_channel(node.inputs[i], channels)) continue;
    if (traits.multiplies) {
      fold.constants.push_back(node.inputs[i]);
      return fold;
    }
    take_term(node.inputs[i]);
    return step_to(node.inputs[1 - i], channels, fold, can_shift);
  }
  if (traits.adds) return std::nullopt;
  const std::optional<ChannelFold> through_second = step_to(node.inputs[1], channels, fold, false);
  return through_second ? through_second : step_to(node.inputs[0], channels, fold, false);
}

std::optional<ChannelFold> FoldFinder::step_to(ValueId value, int64_t channels, const ChannelFold& fold,
                                               bool can_shift) const {
  constexpr size_t kLongestChain = 8;
  if (readers_of_numbers(value) != 1 || fold.constants.size() > kLongestChain) return std::nullopt;
  return walk(value, channels, fold, can_shift);
}

/// A body that returns it counts twice, so that it never passes for the one expected reader.
size_t FoldFinder::readers_of_numbers(ValueId value) const {
  const auto sees_numbers = [&](const Use& use) { return traits_[use.node].roles[use.index] != Role::ShapeOnly; };
  return std::ranges::count_if(uses_.readers(value), sees_numbers) + (uses_.returned(value) ? 2 : 0);
}

bool FoldFinder::is_per_channel(ValueId value, int64_t channels) const {
  const Tensor* data = graph_.constant(value);
  return data != nullptr && data->dtype() == DType::Float32 && data->size() == channels && data->rank() > 0 &&
         data->shape().back() == channels && uses_.readers(value).size() == 1 && !uses_.returned(value);
}

}  // namespace bitwright
