// Putting unused channels to work.
//
// Training leaves channels that the next layer ignores, most of all in narrow networks, where each live channel's
// rounding also weighs most. Such a slot can hold a copy of a sensitive channel, shifted by a part of a step. The next
// layer then averages the copies, whose rounding errors cancel. Shapes, size and speed stay as they were.
//
//   layer -> [depthwise layer] -> layer, with nothing but clamps between them
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

/// `rounded` has its weights on the grids of `plan`, and keeps them there. A channel is spare if the weights that read
/// it are zero, or if it was never active and they are under 1% of the others, so that unseen data loses nothing
/// either. `exact`, the graph before rounding, gets the same copies.
void fill_spare_channels(Graph& rounded, Graph& exact, Plan& plan, const Format& format, const Stats& stats);

}  // namespace bitwright
