// What a quantizer did to a layer's weights, besides rounding them.
#pragma once

#include "bitwright/ir/traits.h"

namespace bitwright {

/// A layer's weight as real numbers, with a row per output channel whatever its layout. Empty if it is no such matrix.
class WeightRows {
 public:
  WeightRows(const Graph& typed, const Node& node, const Traits& traits);

  /// The cosine of the two; -1 if they differ in size.
  double likeness(const WeightRows& other) const;
  /// By row: whether it is further from `original` than rounding takes it. Empty if they differ in size.
  std::vector<bool> changed_from(const WeightRows& original) const;
  /// By row: how many rows are the same, if one of them has `changed`, as after plan/spare_channels.h; else 1.
  std::vector<int> copies(const std::vector<bool>& changed) const;

 private:
  std::vector<float> values_;
  std::vector<float> steps_;  ///< Of the grid, by element. Empty for floats.
  size_t width_ = 0;
};

}  // namespace bitwright
