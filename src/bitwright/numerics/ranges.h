// Choosing the range to quantize over, from a histogram.
#pragma once

#include "bitwright/numerics/histogram.h"

namespace bitwright {

/// The part of `whole` over which `scheme` gives the least squared error of rounding and clipping together.
Range least_error_range(const Histogram& histogram, Range whole, const Scheme& scheme);

/// `whole` without the lowest and the highest (100 - percentile)% of `count` values, zeros included.
Range percentile_range(const Histogram& histogram, uint64_t count, Range whole, double percentile);

/// An exponential moving average of ranges, without the bias of its start. Two of them merge, in order, into the
/// average of both sequences.
struct MovingRange {
  static constexpr double kKept = 0.99;  ///< Per sample.

  double min_sum = 0;
  double max_sum = 0;
  double weight = 0;  ///< 1 - kKept^samples

  static MovingRange of(Range range);
  void merge(const MovingRange& later);
  Range range() const;
};

}  // namespace bitwright
