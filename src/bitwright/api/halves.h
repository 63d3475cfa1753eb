// The options of half precision, and its stage of planning. Not installed.
#pragma once

#include "bitwright/api/planning.h"

namespace bitwright {

/// Refuses the options that the target cannot serve, and adds the recipe's moves to the target's lists.
void take_half_options(Job& job);

/// Whether the recipe names only precisions with float weights, so that no stage for codes has any work.
bool has_only_floats(const Job& job);

/// Completes a settled plan with the nodes that compute in a half type, and says what the user should know.
void plan_halves(Job& job, Planned& planned, const Samples& samples);

}  // namespace bitwright
