// The weights of layers, as Samsung ONE rounds them.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/one_config.h"
#include "bitwright/plan/plan.h"

namespace bitwright::one {

/// The grid that with_rounded_weights() left on the weight, if it serves `type`; else one fitted to its elements.
Encoding encode_weight(const Value& weight, int channel_axis, LayerType type);

/// Rounds each layer's weight to a grid, which it keeps as its encoding while it stays float32. `types` is by node.
Graph with_rounded_weights(Graph graph, const Format& format, const std::vector<LayerType>& types);

/// Symmetric weights per channel for the layers that can compute in float on them, and nothing else.
Plan weight_only_plan(const Graph& graph, const Format& format, DType type);

}  // namespace bitwright::one
