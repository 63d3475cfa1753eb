#pragma once

#include <span>
#include <vector>

#include "bitwright/ir/traits.h"

namespace bitwright {

/// Where the elements of a layer's weight lie, seen as a matrix with a row per output channel. Columns run in the order
/// in which integer kernels sum them: kernel positions first, input channels innermost.
class WeightMatrix {
 public:
  /// The traits must have a `weight_order`.
  WeightMatrix(const Shape& shape, const Traits& traits);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return std::ssize(offsets_); }

  template <class From, class To>
  void read_row(std::span<const From> weight, int64_t row, std::span<To> out) const {
    const From* start = &weight[row * row_stride_];
    for (size_t i = 0; i < offsets_.size(); ++i) out[i] = start[offsets_[i]];
  }

  void write_row(std::span<float> weight, int64_t row, std::span<const float> in) const {
    float* start = &weight[row * row_stride_];
    for (size_t i = 0; i < offsets_.size(); ++i) start[offsets_[i]] = in[i];
  }

 private:
  int64_t rows_;
  int64_t row_stride_;
  std::vector<int64_t> offsets_{0};
};

}  // namespace bitwright
