#include "bitwright/numerics/shifted_products.h"

#include <algorithm>
#include <array>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/shifted_products.cpp"
#include "bitwright/numerics/simd.h"
#include "bitwright/numerics/simd_loop.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace {

using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());
/// A tile of sums fills three quarters of the registers: there are 16 on x86 before AVX-512, and 32 elsewhere.
constexpr int kTileRows = HWY_ARCH_X86 && kLanes < 16 ? 4 : 8;
/// So many rows of `x` are used with all rows of `w` while they are in the cache.
constexpr int64_t kDepth = 288;

// The loops over a tile must be unrolled for its sums to stay in registers.
#define BITWRIGHT_FOR_TILE(index, count) _Pragma("GCC unroll 16") for (int index = 0; index < (count); ++index)

/// `packed` holds kRows coefficients for each row of `x`. Without `bias` the sums go on from what `y` holds.
template <int kRows, int kVectors>
HWY_INLINE void combine_tile(const float* packed, const float* x, std::span<const int64_t> offsets, const float* bias,
                             const std::array<float*, kRows>& y, int64_t column) {
  const Floats d;
  Vector sums[kRows][kVectors];
  BITWRIGHT_FOR_TILE(m, kRows) BITWRIGHT_FOR_TILE(v, kVectors) {
    sums[m][v] = bias != nullptr ? splat(bias[m]) : hn::LoadU(d, y[m] + column + v * kLanes);
  }
  for (const int64_t offset : offsets) {
    Vector row[kVectors];
    BITWRIGHT_FOR_TILE(v, kVectors) row[v] = hn::LoadU(d, x + column + offset + v * kLanes);
    BITWRIGHT_FOR_TILE(m, kRows) BITWRIGHT_FOR_TILE(v, kVectors) {
      sums[m][v] = hn::MulAdd(splat(packed[m]), row[v], sums[m][v]);
    }
    packed += kRows;
  }
  BITWRIGHT_FOR_TILE(m, kRows) BITWRIGHT_FOR_TILE(v, kVectors) hn::StoreU(sums[m][v], d, y[m] + column + v * kLanes);
}

template <int kRows, int kVectors>
void combine_in_tiles(const Coefficients<const float>& w, const ShiftedRows& x, const float* bias, float* y,
                      int64_t y_stride) {
  static_assert(kVectors * kLanes <= kRowSlack);
  std::array<float, kDepth * kRows> packed;
  const int64_t depth = std::ssize(x.offsets);
  for (int64_t k0 = 0; k0 < std::max<int64_t>(depth, 1); k0 += kDepth) {
    const auto offsets = x.offsets.subspan(k0, std::min(kDepth, depth - k0));
    for (int64_t m0 = 0; m0 < w.rows; m0 += kRows) {
      std::array<float, kRows> start;
      std::array<float*, kRows> rows;
      for (int m = 0; m < kRows; ++m) {
        const int64_t own = std::min(m0 + m, w.rows - 1);  // A tile that passes the end repeats the last row.
        const float* coefficients = w.first + own * w.stride;
        for (size_t k = 0; k < offsets.size(); ++k) packed[k * kRows + m] = coefficients[w.offsets[k0 + k]];
        start[m] = bias != nullptr ? bias[own] : 0;
        rows[m] = y + own * y_stride;
      }
      for (int64_t column = 0; column < x.columns; column += kVectors * kLanes) {
        combine_tile<kRows, kVectors>(packed.data(), x.first, offsets, k0 == 0 ? start.data() : nullptr, rows, column);
      }
    }
  }
}

template <int kRows, int kShifts>
HWY_INLINE void correlate_tile(const Coefficients<float>& w, const ShiftedRows& x, const float* y, int64_t y_stride,
                               int64_t m0, int64_t k0) {
  const Floats d;
  const int64_t depth = std::ssize(x.offsets);
  const float* y_rows[kRows];
  const float* x_rows[kShifts];
  Vector sums[kRows][kShifts];
  BITWRIGHT_FOR_TILE(m, kRows) y_rows[m] = y + std::min(m0 + m, w.rows - 1) * y_stride;
  BITWRIGHT_FOR_TILE(k, kShifts) x_rows[k] = x.first + x.offsets[std::min(k0 + k, depth - 1)];
  BITWRIGHT_FOR_TILE(m, kRows) BITWRIGHT_FOR_TILE(k, kShifts) sums[m][k] = hn::Zero(d);
  for (int64_t column = 0; column < x.columns; column += kLanes) {
    Vector own[kRows];
    BITWRIGHT_FOR_TILE(m, kRows) own[m] = hn::LoadU(d, y_rows[m] + column);
    BITWRIGHT_FOR_TILE(k, kShifts) {
      const Vector shifted = hn::LoadU(d, x_rows[k] + column);
      BITWRIGHT_FOR_TILE(m, kRows) sums[m][k] = hn::MulAdd(own[m], shifted, sums[m][k]);
    }
  }
  BITWRIGHT_FOR_TILE(m, kRows) BITWRIGHT_FOR_TILE(k, kShifts) {
    if (m0 + m < w.rows && k0 + k < depth) {
      w.first[(m0 + m) * w.stride + w.offsets[k0 + k]] += hn::ReduceSum(d, sums[m][k]);
    }
  }
}

template <int kRows, int kShifts>
void correlate_in_tiles(const Coefficients<float>& w, const ShiftedRows& x, const float* y, int64_t y_stride) {
  static_assert(kDepth % kShifts == 0);
  const int64_t depth = std::ssize(x.offsets);
  for (int64_t first = 0; first < depth; first += kDepth) {
    for (int64_t m0 = 0; m0 < w.rows; m0 += kRows) {
      for (int64_t k0 = first; k0 < std::min(first + kDepth, depth); k0 += kShifts) {
        correlate_tile<kRows, kShifts>(w, x, y, y_stride, m0, k0);
      }
    }
  }
}

#undef BITWRIGHT_FOR_TILE

/// Every second element. It reads none past the last that it takes.
void copy_evens(const float* from, float* to, int64_t count) {
  const Floats d;
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t readable = 2 * (count - i) - 1;
    const Vector low = hn::LoadN(d, from + 2 * i, readable);
    const Vector high = readable > kLanes ? hn::LoadN(d, from + 2 * i + kLanes, readable - kLanes) : low;
    hn::StoreN(hn::ConcatEven(d, high, low), d, to + i, count - i);
  }
}

}  // namespace

void combine_rows(const Coefficients<const float>& w, const ShiftedRows& x, const float* bias, float* y,
                  int64_t y_stride) {
  w.rows <= 2 ? combine_in_tiles<1, 4>(w, x, bias, y, y_stride)
              : combine_in_tiles<kTileRows, 3>(w, x, bias, y, y_stride);
}

void correlate_rows(const Coefficients<float>& w, const ShiftedRows& x, const float* y, int64_t y_stride) {
  w.rows == 1 ? correlate_in_tiles<1, 9>(w, x, y, y_stride) : correlate_in_tiles<kTileRows / 2, 6>(w, x, y, y_stride);
}

void copy_lattice(const Lattice<const float>& from, const Lattice<float>& to, int64_t rows, int64_t columns) {
  if (from.pitch == columns * from.step && to.pitch == columns * to.step) columns *= std::exchange(rows, 1);
  for (int64_t row = 0; row < rows; ++row) {
    const float* in = from.first + row * from.pitch;
    float* out = to.first + row * to.pitch;
    if (from.step == 1 && to.step == 1) {
      for_each_vector(columns, [&](auto at) HWY_ATTR { at.store(at.load(in), out); });
    } else if (from.step == 2 && to.step == 1) {
      copy_evens(in, out, columns);
    } else {
      for (int64_t i = 0; i < columns; ++i) out[i * to.step] = in[i * from.step];
    }
  }
}

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {

HWY_EXPORT(combine_rows);
HWY_EXPORT(correlate_rows);
HWY_EXPORT(copy_lattice);

void combine_rows(const Coefficients<const float>& w, const ShiftedRows& x, const float* bias, float* y,
                  int64_t y_stride) {
  HWY_DYNAMIC_DISPATCH(combine_rows)(w, x, bias, y, y_stride);
}

void correlate_rows(const Coefficients<float>& w, const ShiftedRows& x, const float* y, int64_t y_stride) {
  HWY_DYNAMIC_DISPATCH(correlate_rows)(w, x, y, y_stride);
}

void copy_lattice(const Lattice<const float>& from, const Lattice<float>& to, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(copy_lattice)(from, to, rows, columns);
}

}  // namespace bitwright
#endif
