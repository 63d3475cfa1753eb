// Rounding a layer's weights so that its outputs, not its weights, change least.
#pragma once

#include <span>
#include <vector>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

/// The numbers that a matrix of weights may become.
struct MatrixGrid {
  int64_t block = 0;          ///< How many neighbouring columns share a scale.
  std::vector<float> scales;  ///< Per block, and within that per row.
  std::vector<Range> steps;   ///< The codes less the zero point, for each scale.
  int pair_limit = 0;         ///< See pairs.h.
};

/// Moves the row-major `weights` onto the grid a column at a time, the columns of the most active inputs first. Each
/// column's error is made up for by those that remain, so as to minimise the error in the norm of `moments`, the
/// inputs' square matrix of second moments (GPTQ, Frantar et al. 2022, in the form of LDLQ, Chee et al. 2023, which
/// needs no inverse). `damping`, a share of the mean diagonal, keeps it from trusting directions that the samples
/// barely show. If it `polishes`, single codes then move while that helps, unless pairs are limited. Returns each row's
/// squared error in that norm.
std::vector<float> round_second_order(std::span<float> weights, std::vector<float> moments, const MatrixGrid& grid,
                                      float damping, bool polishes = false);

}  // namespace bitwright
