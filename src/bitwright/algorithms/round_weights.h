#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"

namespace bitwright {

/// Puts the weights whose quantizers have a pair limit on their grids, within that limit, and pins their scales.
void round_weights(Graph& graph, Plan& plan, const Format& format, const Workers& workers);

}  // namespace bitwright
