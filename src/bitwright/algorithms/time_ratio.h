// Telling small differences in speed apart.
#pragma once

#include "bitwright/algorithms/compare.h"

namespace bitwright {

/// `model`'s time over `rival`'s: the median of pairs of runs, which holds steady while the machine's speed wanders.
double time_ratio(const LoadedModel& model, const LoadedModel& rival, const std::vector<Value>& sample_inputs,
                  const Sample& sample, const Workers& workers);

}  // namespace bitwright
