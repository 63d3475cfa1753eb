// The layers that Samsung ONE's mixed-precision solver may make int16.
#pragma once

#include <set>

#include "bitwright/plan/one_config.h"

namespace bitwright::one {

/// For each node, how many lie on the longest path from an input of its body to it.
std::vector<int> depths(const Graph& graph);

/// In each (x - mean(x)) * rsqrt(mean(square) + epsilon): the nodes from the square to the RSQRT.
std::set<NodeId> layer_norm_variances(const Graph& graph);

/// In each exp(x - max(x)) / sum(exp): the SUB and the EXP.
std::set<NodeId> softmax_exponentials(const Graph& graph);

/// The configuration that makes these nodes int16.
Config int16_config(const Graph& graph, const std::set<NodeId>& nodes);

/// The layers' errors in a file of ONE's visq, by node. A layer that it leaves out has none.
std::vector<double> visq_errors(const Graph& graph, const Path& file);

}  // namespace bitwright::one
