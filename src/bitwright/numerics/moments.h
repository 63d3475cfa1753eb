// The first two moments of a layer's inputs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace bitwright {

/// Sums over rows that each hold `groups` vectors of `width` numbers.
struct Moments {
  int64_t groups = 0;
  int64_t width = 0;
  uint64_t count = 0;
  std::vector<double> sums;  ///< Per group and column.
  /// Per group, the triangle of summed products in LAPACK's rectangular full packed form, which BLAS updates at full
  /// speed in half the memory.
  std::vector<float> products;

  Moments() = default;
  Moments(int64_t group_count, int64_t columns);

  void add(std::span<const float> rows);
  /// Throws unless both have one shape, or this one is empty.
  void merge(const Moments& other);

  /// Those of (x - offset) * gain, for one group.
  void transform(std::span<const float> offset, std::span<const float> gain);

  std::vector<float> mean(int64_t group) const;
  /// The full matrix of mean products, about the mean if `centred`.
  std::vector<float> second(int64_t group, bool centred) const;
};

}  // namespace bitwright
