// From a Plan's ports to the sites of a module's graph.
#pragma once

#include "bitwright/nn/sites.h"
#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright::nn {

struct Bits {
  int weights;
  int activations;
};

struct SitedPlan {
  Plan plan;  ///< Without scales.
  Sites sites;
};

/// Plans `prepared`, and finds each port in `traced`: the module's graph in evaluation mode, which has the same names
/// for the values that preparing has kept. What cannot be trained as the file would compute it stays float: nodes in
/// nested bodies, recurrent layers, and layers without a scale per output whose outputs are scaled afterwards.
SitedPlan find_sites(const Graph& prepared, const Format& format, const Target& target, Choices choices,
                     const Graph& traced, Bits bits);

}  // namespace bitwright::nn
