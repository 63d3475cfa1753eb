// The layers that cannot afford narrow weights.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// For each node, whether one of `layers` lies on a path that leads to it, or else away from it.
std::vector<bool> beyond(const Graph& graph, const std::vector<bool>& layers, bool forward);

/// Whether it has weights, and is no tiny layer: one with so few that quantizing them saves nothing.
bool is_large_layer(const Graph& graph, const Node& node, const Traits& traits);

/// `precision` for the inner layers. If it has `ends`, that is for all other nodes: the first and the last layers,
/// depthwise and tiny ones, and what has no weights. If it has `head`, that is for a last layer after another or after
/// a table.
std::vector<Decision> default_decisions(const Graph& graph, const Format& format, const Precision& precision);

}  // namespace bitwright
