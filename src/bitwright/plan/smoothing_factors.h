// How much of a dense group's trouble to move from its input to its weights (SmoothQuant, Xiao et al. 2022, and AWQ,
// Lin et al. 2023, with the strength chosen by the expected error).
#pragma once

#include "bitwright/plan/dense_groups.h"

namespace bitwright {

/// The layers read (x - offset) / factor, by channel, and their weights are multiplied by the factor.
struct Smoothing {
  std::vector<float> offsets;
  std::vector<float> factors;
  float gain_db = 0;  ///< Expected, over leaving the input as it is.
};

struct SmoothingGoal {
  std::optional<Scheme> input;  ///< Absent if only the weights are quantized.
  Scheme weights;
  int64_t block;       ///< How many input channels share a weight's scale.
  float weight_share;  ///< What is left of the error of rounding weights to nearest.
  bool shifts;         ///< Whether there may be offsets.
  bool tied;           ///< The weights are also read as a table, which the factors make no better.
};

Smoothing best_smoothing(const ColumnSummary& input, const DenseWeights& weights, const SmoothingGoal& goal);

}  // namespace bitwright
