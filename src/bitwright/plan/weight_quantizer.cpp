#include "bitwright/plan/weight_quantizer.h"

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

/// LiteRT's own kernel for blocks refuses a layer with fewer outputs.
constexpr int64_t kLeastBlockRows = 4;

Granularity granularity_of(const Node& node, const Placed& placed, const Shape& shape, const Choices& choices) {
  const Precision& precision = *placed.precision;
  const bool is_table = placed.traits.table_slot >= 0;
  const bool has_kernel = !is_table && (placed.integer() || precision.dynamic);
  // Where no axis counts a grouped layer's outputs, weights that are only stored get a scale per input channel.
  const bool by_input = placed.traits.weight_axis < 0 && placed.traits.groups > 1 && !has_kernel;
  const int axis = is_table || by_input ? 0 : placed.traits.weight_axis;
  if (!choices.per_channel || !precision.per_channel || axis < 0 ||
      (has_kernel && placed.rule != nullptr && !placed.rule->per_channel)) {
    return {};
  }
  Granularity granularity = Granularity::per_channel(axis);
  const bool takes_blocks = std::ranges::count(precision.block_ops, qualified_op(node)) > 0;
  if (takes_blocks && choices.block_size > 0 && shape.size() == 2 &&
      (precision.ragged_blocks || (shape[1 - axis] % choices.block_size == 0 && shape[axis] >= kLeastBlockRows))) {
    granularity.block.resize(2);
    granularity.block[1 - axis] = choices.block_size;
  }
  return granularity;
}

}  // namespace

Quantizer weight_quantizer(const Graph& graph, const Node& node, const Placed& placed, ValueId weight,
                           const Choices& choices) {
  const Traits& traits = placed.traits;
  Scheme scheme = placed.precision->weights;
  scheme.granularity = granularity_of(node, placed, graph.values[weight].data.shape(), choices);
  if (scheme.granularity.blockwise()) scheme.scale_type = placed.precision->block_scale;

  int pair_limit = traits.depthwise() || !traits.weighted() ? 0 : placed.precision->pair_limit;
  // Where the pairs are not known, any two codes must keep the limit.
  while (traits.weight_order.empty() && pair_limit > 0 && 2 * scheme.highest() > pair_limit) --scheme.bits;
  if (2 * scheme.highest() <= pair_limit) pair_limit = 0;
  return {.encoding = {scheme}, .source = Observed{{weight}}, .pair_limit = pair_limit};
}

std::string storage_obstacle(const Value& constant, Role role, DType type) {
  constexpr int64_t kLeastElements = 64;  // about what the conversion costs in the file
  if (constant.data.size() < kLeastElements) return "its constants are too small to save anything";
  return half_obstacle(constant.name, half_loss(constant.data, type), role, type);
}

std::string half_obstacle(const std::string& name, const HalfLoss& loss, Role role, DType type) {
  if (overflows(loss.magnitude, type)) return fmt::format("'{}' would overflow {}", name, to_text(type));
  // A few tiny weights among large ones may vanish. Anything else may be a divisor.
  if (underflows(loss.magnitude, type) || (loss.vanished > 0 && role != Role::Weight && role != Role::Bias)) {
    return fmt::format("'{}' would vanish in {}", name, to_text(type));
  }
  return "";
}

}  // namespace bitwright
