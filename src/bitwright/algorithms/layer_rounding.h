#pragma once

#include "bitwright/ir/traits.h"
#include "bitwright/plan/plan.h"

namespace bitwright {

/// One layer's weights as a row-major matrix, on their way to the grid. It refines the quantizer's scales in place.
class LayerRounding {
 public:
  /// A `thorough` one tries many more scales, and polishes its codes.
  LayerRounding(const Tensor& weight, const Traits& traits, Quantizer& quantizer, bool thorough);

  int bits() const { return encoding_.scheme.bits; }

  /// `importance` has an entry per group and column, or none.
  void choose_scales(std::span<const float> importance);

  void round_without_data();
  /// Returns what each of the group's outputs loses on average.
  std::vector<float> round_group(int64_t group, std::vector<float> moments, std::span<const float> mean, float damping);

  /// If not, the nearest codes are the ones that it wants.
  bool changed() const { return changed_; }
  Tensor take_weight();

 private:
  int64_t group_rows() const { return rows_ / traits_.groups; }
  std::span<float> row(int64_t r);
  std::span<float> block(int64_t r, int64_t b);
  int64_t index(int64_t r, int64_t b) const;
  std::vector<float> scale_trials() const;
  void choose_shared_scale();

  const Traits& traits_;
  Encoding& encoding_;
  int pair_limit_;
  bool thorough_;
  int64_t rows_;
  int64_t columns_;
  bool shared_;
  int64_t blocks_;  ///< Per row.
  int64_t length_;  ///< Of a block, other than a short last one.
  Shape shape_;     ///< Of the weight, with its axes in the order of the matrix.
  std::vector<float> values_;
  bool changed_ = false;
};

}  // namespace bitwright
