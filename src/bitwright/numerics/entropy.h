// The threshold past which clipping loses less information than rounding would, by Kullback-Leibler divergence.
#pragma once

#include "bitwright/numerics/histogram.h"

namespace bitwright {

/// An odd number of equal bins, with zero at the centre of the middle one.
struct LinearHistogram {
  double width = 0;
  std::vector<uint64_t> counts;

  /// 8001 bins span the first sample, whose largest magnitude is `first`, and more are added to reach `whole`, which
  /// must be positive. They are wider where that would take over eight times as many.
  static LinearHistogram spanning(float first, float whole);

  /// The values must be finite.
  void add(std::span<const float> values);
  /// Adds `count` values, zeros included, taking those of each of the other histogram's bins as evenly spread.
  void add(const Histogram& other, uint64_t count);
};

/// The upper edge of the central bins whose counts, merged into `levels` groups, diverge least from the same counts
/// with all that is clipped added to the ends. It takes time in proportion to bins times levels.
float entropy_threshold(const LinearHistogram& histogram, int64_t levels);

}  // namespace bitwright
