// The two matrix products of a convolution. One factor is never built: each of its rows is a stretch of one array, and
// rows may overlap.
#pragma once

#include <cstdint>
#include <span>

namespace bitwright {

/// These kernels read and write rows in whole tiles, so up to this many elements past their ends.
inline constexpr int64_t kRowSlack = 64;

/// Row k starts at `first + offsets[k]`.
struct ShiftedRows {
  const float* first;
  std::span<const int64_t> offsets;
  int64_t columns;
};

/// Element (m, k) is at `first + m * stride + offsets[k]`.
template <class T>
struct Coefficients {
  T* first;
  int64_t rows;
  int64_t stride;
  std::span<const int64_t> offsets;
};

/// y[m] = bias[m] + sum over k of w(m, k) * x[k], for rows of `y` that lie `y_stride` apart. `bias` may be null.
void combine_rows(const Coefficients<const float>& w, const ShiftedRows& x, const float* bias, float* y,
                  int64_t y_stride);

/// w(m, k) += dot(y[m], x[k]). The slack after each row of `y` must be zero, and that of `x` finite.
void correlate_rows(const Coefficients<float>& w, const ShiftedRows& x, const float* y, int64_t y_stride);

/// Element (row, column) is at `first + row * pitch + column * step`.
template <class T>
struct Lattice {
  T* first;
  int64_t pitch;
  int64_t step;
};

void copy_lattice(const Lattice<const float>& from, const Lattice<float>& to, int64_t rows, int64_t columns);

}  // namespace bitwright
