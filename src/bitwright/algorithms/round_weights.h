#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/plan/equalise.h"

namespace bitwright {

/// Puts the layers' weights on their grids, and pins their scales. A layer whose patches are in `stats` is rounded to
/// second order, and its bias takes up the mean error; the others need no data. `equalisation` is what `graph` has
/// been through since `stats` were taken.
void round_weights(Graph& graph, Plan& plan, const Format& format, const Workers& workers, const Stats& stats = {},
                   const Equalisation& equalisation = {});

/// Gives a zero bias to each layer that can have one and has none, so that it can be corrected.
Graph with_biases(Graph graph, const Format& format);

}  // namespace bitwright
