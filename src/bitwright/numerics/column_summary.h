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
  /// From 0 for bell curves, whose extremes lie some four deviations out, to 1 for channels that are seldom active.
  /// The extreme that such a channel happened to show says little about the next one.
  float tail_weight() const;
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
