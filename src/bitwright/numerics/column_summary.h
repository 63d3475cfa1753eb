// Each channel along a value's last axis: what smoothing is decided on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

struct ColumnSummary {
  std::vector<Range> ranges;  ///< Empty if the number of columns varies.
  std::vector<double> sums;
  std::vector<double> squares;
  uint64_t rows = 0;

  void merge(const ColumnSummary& other);
  Range range() const;
  /// With the ranges that unseen rows may take, within the range of the whole. Few rows and heavy tails widen them.
  ColumnSummary with_headroom() const;
  /// Of (x - offset) * gain.
  ColumnSummary moved(std::span<const float> offsets, std::span<const float> gains) const;
  /// The mean squared error that clipping to `kept` can be expected to cause in unseen rows.
  float unseen_clipping(size_t column, Range kept) const;
  float mean(size_t column) const;
  /// The mean of (x - offset)^2.
  float power(size_t column, float offset = 0) const;
};

/// Of finite values in rows of `width`.
ColumnSummary summarise_columns(std::span<const float> values, size_t width);

}  // namespace bitwright
