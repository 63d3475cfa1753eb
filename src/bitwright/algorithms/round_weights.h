#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"

namespace bitwright {

/// Puts the layers' weights on their grids, using no data, and pins their scales.
void round_weights(Graph& graph, Plan& plan, const Format& format, const Workers& workers);

}  // namespace bitwright
