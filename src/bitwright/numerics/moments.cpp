#include "bitwright/numerics/moments.h"

#include <algorithm>
#include <functional>

#include "bitwright/base/text.h"
#include "bitwright/numerics/blas.h"

namespace bitwright {
namespace {

int64_t triangle(int64_t width) { return width * (width + 1) / 2; }

}  // namespace

Moments::Moments(int64_t group_count, int64_t columns)
    : groups(group_count), width(columns), sums(groups * width), products(groups * triangle(width)) {}

void Moments::add(std::span<const float> rows) {
  use_one_blas_thread();
  const int n = static_cast<int>(width);
  const int stride = static_cast<int>(groups * width);
  const int k = static_cast<int>(rows.size() / stride);
  if (k == 0) return;
  const float one = 1;
  for (int64_t g = 0; g < groups; ++g) {
    ssfrk_("N", "L", "N", &n, &k, &one, &rows[g * width], &stride, &one, &products[g * triangle(width)], 1, 1, 1);
  }
  const std::vector<float> ones(k, 1);
  std::vector<float> added(stride);
  cblas_sgemv(CblasRowMajor, CblasTrans, k, stride, 1, rows.data(), stride, ones.data(), 1, 0, added.data(), 1);
  std::ranges::transform(sums, added, sums.begin(), std::plus());
  count += k;
}

void Moments::merge(const Moments& other) {
  if (groups == 0) *this = Moments(other.groups, other.width);
  if (groups != other.groups || width != other.width) throw error("the statistics are of layers of different sizes");
  count += other.count;
  std::ranges::transform(sums, other.sums, sums.begin(), std::plus());
  std::ranges::transform(products, other.products, products.begin(), std::plus());
}

void Moments::transform(std::span<const float> offset, std::span<const float> gain) {
  const int n = static_cast<int>(width);
  int info = 0;
  std::vector<float> matrix(width * width);
  stfttr_("N", "L", &n, products.data(), matrix.data(), &n, &info, 1, 1);
  std::vector<double> shifted(width);
  for (int64_t i = 0; i < width; ++i) shifted[i] = sums[i] - static_cast<double>(count) * offset[i];
  for (int64_t i = 0; i < width; ++i) {
    for (int64_t j = i; j < width; ++j) {
      float& product = matrix[i * width + j];
      product = static_cast<float>((product - offset[i] * sums[j] - shifted[i] * offset[j]) * gain[i] * gain[j]);
    }
  }
  strttf_("N", "L", &n, matrix.data(), &n, products.data(), &info, 1, 1);
  std::ranges::transform(shifted, gain, sums.begin(), std::multiplies());
}

std::vector<float> Moments::mean(int64_t group) const {
  std::vector<float> result(width);
  for (int64_t i = 0; i < width; ++i)
    result[i] = static_cast<float>(sums[group * width + i] / static_cast<double>(count));
  return result;
}

std::vector<float> Moments::second(int64_t group, bool centred) const {
  constexpr int64_t kTile = 32;  // mirrored at a time, to stay in the cache
  const int n = static_cast<int>(width);
  int info = 0;
  std::vector<float> matrix(width * width);
  stfttr_("N", "L", &n, &products[group * triangle(width)], matrix.data(), &n, &info, 1, 1);
  const std::vector<float> centre = centred ? mean(group) : std::vector<float>(width);
  const float share = 1 / static_cast<float>(count);
  for (int64_t first = 0; first < width; first += kTile) {
    for (int64_t j = first; j < width; ++j) {
      for (int64_t i = first; i < std::min(first + kTile, j + 1); ++i) {
        matrix[j * width + i] = matrix[i * width + j] = matrix[i * width + j] * share - centre[i] * centre[j];
      }
    }
  }
  return matrix;
}

}  // namespace bitwright
