#pragma once

#include "bitwright/numerics/histogram.h"

namespace bitwright {

/// About the value that `share` of `count` values lie below. Those that the histogram lacks are zeros.
float quantile(const Histogram& histogram, uint64_t count, double share);

/// The upper one of an even number of values, and 0 of none.
float median(std::vector<float> values);

}  // namespace bitwright
