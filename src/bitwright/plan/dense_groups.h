// The dense layers that read floats, as those of a transformer do. Nothing but their own kernel depends on how they
// quantize their input, so it can be smoothed, and its form chosen freely.
#pragma once

#include "bitwright/plan/shared_matrices.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

/// Quantized layers that must be treated alike, because they read one value or hold one matrix.
struct DenseGroup {
  int64_t channels = 0;
  std::vector<ValueId> inputs;
  std::vector<MatrixUse> layers;
  std::vector<MatrixUse> tables;  ///< Tied to one of the layers.

  /// Of all its inputs. It has no ranges unless they were observed, finite and of the layers' width.
  ColumnSummary columns(const Graph& graph, const Stats& stats) const;
};

std::vector<DenseGroup> dense_groups(const Graph& graph, const Format& format, const Plan& plan);

/// How errors in a group's input channels and weights show in an average output.
class DenseWeights {
 public:
  DenseWeights(const Graph& graph, const DenseGroup& group);

  /// For each input channel, the mean square of its weights.
  const std::vector<float>& power() const { return power_; }

  /// For each input channel, the mean squared error of rounding its weights to nearest, after multiplying them by
  /// `factors`, on a grid with a scale per `block` channels of a row.
  std::vector<float> noise(const Scheme& scheme, int64_t block, std::span<const float> factors) const;

 private:
  std::vector<float> power_;
  std::vector<float> rows_;  ///< The magnitudes in a few rows, spread over all.
};

/// The share of that error which is left after rounding to second order.
inline constexpr float kSecondOrderShare = 0.35F;

}  // namespace bitwright
