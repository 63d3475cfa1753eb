// The nodes whose precision a search has changed, and how a recipe records them. Not installed.
#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// By node of the prepared graph. It is laid over the choices after calibration.
using Mix = std::map<NodeId, Decision>;

/// The recipe's mix, except for the nodes that its other options name. Throws for a name that the graph lacks.
Mix mix_of(const Job& job, const Graph& graph, const Choices& choices);

/// NAME=PRECISION for each node.
std::vector<std::string> to_rules(const Mix& mix, const Graph& graph);

}  // namespace bitwright
