#pragma once

#include "bitwright/plan/stats.h"

namespace bitwright {

/// For each body in which calibration saw no value: "the else_branch of If 'gate'", naming the outermost such body
/// around it. Empty for the others, and for a body that no node calls.
std::vector<std::string> unreached_bodies(const Graph& graph, const Stats& stats);

}  // namespace bitwright
