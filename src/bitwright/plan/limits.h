// Holding the nodes of a graph to the ops and the limits of a target.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// The properties of a node that a limit may name, besides its attributes and constant inputs.
std::vector<std::string> measure_names();

/// A line for each node whose op the target lacks, and for each bound that a node is past. A size that is open counts
/// as 1. Ops' versions depend on their types, so they are left out unless the graph is `typed`.
std::vector<std::string> limit_violations(const Graph& graph, const Format& format, const Target& target, bool typed);

/// Whether the target's limits let a qualified_op() have an operand of this type.
bool takes_type(const Target& target, const std::string& op, DType type);

}  // namespace bitwright
