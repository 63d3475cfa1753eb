#pragma once

#include "bitwright/plan/stats.h"

namespace bitwright {

/// For each body in which calibration saw no value: "the else_branch of If 'gate'", naming the outermost such body
/// around it, or "the signature 'decode'". Empty for the others, and for a body that nothing can call.
std::vector<std::string> unreached_bodies(const Graph& graph, const Stats& stats);

/// Whether users call the body directly although it is not the main one, which alone gets samples.
inline bool is_further_signature(const Graph& graph, BodyId body) {
  return body != kMainBody && graph.bodies[body].entry;
}

}  // namespace bitwright
