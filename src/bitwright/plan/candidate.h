#pragma once

#include "bitwright/plan/plan.h"

namespace bitwright {

/// A model that is ready for apply().
struct Candidate {
  Graph graph;  ///< Float, with its weights on their grids.
  Plan plan;    ///< Fitted, and as without_halves() gives it.
  Graph exact;  ///< `graph`, with the same ids, before its weights were rounded and its biases corrected.
};

}  // namespace bitwright
