// How far one output strays from its reference, over a stream of samples.
#pragma once

#include <string>
#include <vector>

#include "bitwright/algorithms/slices.h"
#include "bitwright/base/tensor.h"
#include "bitwright/numerics/encoding.h"
#include "bitwright/report/report.h"

namespace bitwright {

/// The number of classes, if `shape` could hold class scores in consecutive elements: [classes], [batch, classes],
/// [batch, step, classes], or more axes of which only one beside the batch is longer than 1. Else 0.
int64_t class_count(const Shape& shape);

/// Keeps a few sums per index of each axis, so its memory does not grow with the samples. Not thread-safe; the same
/// samples in the same order give the same report.
class Fidelity {
 public:
  explicit Fidelity(std::string name = "") : name_(std::move(name)) {}

  /// Shapes may vary from call to call. Elements that are not finite in `expected` are left out. So is a sample whose
  /// tensors differ in size, except that an empty `actual` counts as all wrong.
  void add(const Tensor& expected, const Tensor& actual);

  /// Takes in the samples that `later` has seen, as if they came next.
  void merge(const Fidelity& later);

  OutputReport report() const;

 private:
  void add_errors(const Shape& shape, std::span<const float> expected, std::span<const float> actual);
  void add_class_flips(const Shape& shape, std::span<const float> expected, std::span<const float> actual);
  void add_element_flips(const Tensor& expected, const Tensor& actual);
  void follow_shape(const Shape& shape);

  std::string name_;
  Energy whole_;
  Range range_;
  /// Per axis and index. Empty for the batch axis, and for an axis whose size has varied.
  std::vector<std::vector<Energy>> axes_;
  size_t samples_ = 0;
  size_t unmatched_samples_ = 0;
  size_t answers_ = 0;
  size_t flips_ = 0;
  bool discrete_ = false;
  bool finite_ = true;
};

}  // namespace bitwright
