// What holding a dense group in one of the target's forms adds to its outputs, seen from its input.
#pragma once

#include "bitwright/plan/dense_groups.h"
#include "bitwright/plan/target.h"

namespace bitwright {

class Random;

class FormNoise {
 public:
  /// `range` is what a static scale covers: `columns` and their headroom. `weight_share` is what rounding leaves of the
  /// weights' error.
  FormNoise(const Precision& precision, const DenseWeights& weights, int64_t block_size, Range range,
            const ColumnSummary& columns, float weight_share);

  const Precision& precision() const { return *precision_; }

  /// Writes the input that would give the float layers this form's error: `values` rounded as its kernel rounds them,
  /// plus white noise that stands for the error of its weights.
  void disturb(std::span<const float> values, std::span<float> result, Random& random) const;

  /// The mean over some rows of their squared error, relative to their signal or, if that is more, to the median
  /// signal. So one huge token cannot hide what its range does to the rest.
  double relative_error(std::span<const float> values) const;

  /// What heavy tails add to that on other samples. A static range clips their outliers, and a dynamic one is stretched
  /// by them, which costs about as much.
  double unseen_error() const { return unseen_error_; }

 private:
  std::optional<Encoding> input_encoding(std::span<const float> values) const;
  float weight_error(std::span<const float> row) const;

  const Precision* precision_;
  Range range_;
  float widening_ = 1;  ///< Of a dynamic range, by the outliers that a static one keeps headroom for.
  double unseen_error_ = 0;
  std::vector<float> power_;         ///< Of the weights, by input channel.
  std::vector<float> weight_noise_;  ///< The same.
};

}  // namespace bitwright
