// Ranges from each channel's most extreme samples.
#pragma once

#include "bitwright/plan/equalise.h"

namespace bitwright {

/// By quantizer, the range of the equalised values at which rounding and clipping together cost the next layers least.
/// It is empty for a quantizer that is no activation's, or whose values have no extremes.
std::vector<Range> clipped_ranges(const Graph& graph, const Format& format, const Plan& plan, const Stats& stats,
                                  const Equalisation& equalisation);

}  // namespace bitwright
