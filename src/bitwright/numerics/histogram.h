// A histogram whose bins are a float's top 16 bits. It needs no range in advance, and merges in any order.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

/// Counts finite, non-zero values, in bins under 0.8% wide.
struct Histogram {
  static constexpr uint32_t kBins = 1U << 16U;

  /// Bins are ordered by magnitude, and the lowest bit of their number is the sign.
  uint32_t first = 0;
  std::vector<uint64_t> counts;

  void merge(const Histogram& other);
  /// The values that `counts[index]` covers.
  Range bin(size_t index) const;
  bool operator==(const Histogram&) const = default;
};

/// `range` must be that of the values. Those beyond half of either end are counted one by one, as they decide where to
/// clip. In a large tensor the rest is estimated from a fixed share, spread evenly.
Histogram histogram_of(std::span<const float> values, Range range);

}  // namespace bitwright
