#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/plan/equalise.h"

namespace bitwright {

/// Puts layers' weights on their grids, and pins their scales. If `stats` has patches, it takes the layers that they
/// are of, which are rounded to second order and whose biases take up the mean error. Otherwise it takes all that are
/// left. `equalisation` is what `graph` has been through since `stats` were taken. Copies of one matrix stay equal.
/// For `thorough`, see LayerRounding.
void round_weights(Graph& graph, Plan& plan, const Format& format, const Workers& workers, const Stats& stats = {},
                   const Equalisation& equalisation = {}, bool thorough = false);

/// Gives a zero bias to each layer that can have one and has none, so that it can be corrected.
Graph with_biases(Graph graph, const Format& format);

}  // namespace bitwright
