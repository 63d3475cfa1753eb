// Rounding one output channel's weights without data.
#pragma once

#include <span>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

/// The numbers that a row's weights may become.
struct Grid {
  float scale;
  Range steps;         ///< The codes less the zero point.
  int pair_limit = 0;  ///< See pairs.h.
};

/// The scale, at most `widest`, at which rounding and clipping a row err least. It matters for few bits only.
/// `importance` weighs each element's error, unless it is empty.
float least_error_scale(std::span<const float> row, std::span<const float> importance, float widest, Range steps);

/// Moves a row onto its grid. The row holds `channels` input channels at each of its kernel's positions.
///
/// Neighbouring pixels are alike and activations seldom have mean zero, so rounding errors add up over a kernel and
/// over the row. Starting from the nearest codes, it therefore rounds a few weights that lie near a midpoint the other
/// way, until those sums are near zero (SQuant, Guo et al. 2022).
void round_row(std::span<float> row, int64_t channels, const Grid& grid);

}  // namespace bitwright
