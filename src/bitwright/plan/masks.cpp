#include "bitwright/plan/masks.h"

#include <array>

#include "bitwright/plan/plan.h"

namespace bitwright {
namespace {

constexpr float kMildestMask = -100;
/// A logit this far below all others gets a negligible share of a softmax.
constexpr float kMargin = 10;

/// The mask among a node's constants, or 0.
float own_mask(const Graph& graph, const Node& node, const Traits& traits) {
  if (!traits.multiplies && traits.kind != OpKind::Move) return 0;
  for (const int i : traits.all(node, Role::Data)) {
    const Tensor* data = graph.constant(node.inputs[i]);
    if (data == nullptr || data->dtype() != DType::Float32 || data->size() != 1) continue;
    const float number = data->values<float>()[0];
    if (number <= kMildestMask) return std::max(number, std::numeric_limits<float>::lowest());
  }
  return 0;
}

/// The two ends stand for all values, so that no method clips the range back to what was seen.
void widen(ValueStats& seen, float mask) {
  const bool whole = seen.range.magnitude() == 0 || mask < -kMaskMagnitude;
  const Range range{whole ? mask : seen.range.min - kMargin, seen.range.max};
  const std::array ends{range.min, range.max};
  seen = {.count = ends.size(),
          .range = range,
          .moving = MovingRange::of(range),
          .histogram = histogram_of(ends, range),
          .shape = seen.shape};
}

}  // namespace

void widen_for_masks(Stats& stats, const Graph& graph, const Format& format) {
  std::vector<float> masks(graph.values.size());
  for (const Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    float mask = own_mask(graph, node, traits);
    if (traits.adds || traits.kind == OpKind::Move) {
      for (const int i : traits.all(node, Role::Data)) mask = std::min(mask, masks[node.inputs[i]]);
    }
    if (mask == 0 || traits.clamp != Range::unbounded()) continue;
    for (const ValueId output : node.outputs) {
      if (output == kNone) continue;
      const auto found = stats.values.find(graph.values[output].name);
      if (found != stats.values.end() && found->second.count > 0) {
        ValueStats& seen = found->second;
        const bool shown = seen.range.min < mask / 2 || !seen.infinite_in.empty();
        if (shown || (traits.multiplies && seen.range.magnitude() > 0)) continue;
        widen(seen, mask);
      }
      masks[output] = mask;
    }
  }
}

}  // namespace bitwright
