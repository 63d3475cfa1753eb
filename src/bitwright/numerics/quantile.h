#pragma once

#include "bitwright/numerics/histogram.h"

namespace bitwright {

/// About the value that `share` of `count` values lie below. Those that the histogram lacks are zeros.
float quantile(const Histogram& histogram, uint64_t count, double share);

}  // namespace bitwright
