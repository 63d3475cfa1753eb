// Samples without padding leave an attention mask at zero, and ranges fitted to them could not hold it in use.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

/// Widens the ranges that a mask would reach, where no sample showed it. A mask is a very negative number that a node
/// multiplies or selects by, and that then is only moved and added.
void widen_for_masks(Stats& stats, const Graph& graph, const Format& format);

}  // namespace bitwright
