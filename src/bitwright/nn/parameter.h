// The numbers that a module owns.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright::nn {

/// A float32 array that changes in place. Its shape is fixed, and its elements never move.
class Parameter {
 public:
  /// Copies `values`, and converts them to float32.
  explicit Parameter(const Tensor& values, bool trainable = true);

  const Shape& shape() const { return shape_; }
  std::span<float> values() { return values_; }
  std::span<const float> values() const { return values_; }
  /// A copy of the present values.
  Tensor tensor() const { return {shape_, values_}; }
  /// Throws unless `values` has this shape.
  void assign(const Tensor& values);

  /// Whether it gets a gradient. A buffer does not.
  bool trainable() const { return trainable_; }
  void set_trainable(bool trainable) { trainable_ = trainable; }

  /// The sum of what was added since it was cleared; no tensor if nothing was.
  const Tensor& gradient() const { return gradient_; }
  /// The first one is kept without a copy.
  void add_gradient(const Tensor& gradient);
  void clear_gradient() { gradient_ = {}; }

 private:
  Shape shape_;
  std::vector<float> values_;
  bool trainable_;
  Tensor gradient_;
};

using ParameterPtr = std::shared_ptr<Parameter>;

}  // namespace bitwright::nn
