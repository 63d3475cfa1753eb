#include "bitwright/numerics/second_order.h"

#include <numeric>

#include "bitwright/numerics/blas.h"

namespace bitwright {
namespace {

/// The columns from the least active input to the most; they are rounded from the last to the first.
std::vector<int> column_order(const std::vector<float>& moments, int n) {
  std::vector<int> order(n);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return moments[i * n + i]; });
  return order;
}

/// Replaces a symmetric matrix with its rows and columns in `order`, using one spare row.
void permute(std::vector<float>& matrix, const std::vector<int>& order) {
  const size_t n = order.size();
  std::vector<float> spare(n);
  std::vector<bool> placed(n);
  const auto gather = [&](const float* from, size_t to) {
    for (size_t j = 0; j < n; ++j) matrix[to * n + j] = from[order[j]];
    placed[to] = true;
  };
  for (size_t start = 0; start < n; ++start) {
    if (placed[start]) continue;
    std::copy_n(&matrix[start * n], n, spare.begin());
    size_t row = start;
    for (; static_cast<size_t>(order[row]) != start; row = order[row]) gather(&matrix[order[row] * n], row);
    gather(spare.data(), row);
  }
}

/// Overwrites the upper triangle with U, where the damped matrix is U'U. The lower one keeps the matrix, so that a
/// failure can start again with more damping. In the end that leaves the identity, which is plain rounding.
void factorise(std::vector<float>& matrix, int n, float damping) {
  const size_t size = n;
  std::vector<float> diagonal(size);
  for (size_t i = 0; i < size; ++i) diagonal[i] = std::max(matrix[i * size + i], 0.0F);
  const auto mean = static_cast<float>(std::accumulate(diagonal.begin(), diagonal.end(), 0.0) / n);
  for (float added = damping * mean; std::isnormal(added) && added < 1e4F * mean; added *= 10) {
    for (size_t i = 0; i < size; ++i) matrix[i * size + i] = diagonal[i] + added;
    int info = 0;
    spotrf_("L", &n, matrix.data(), &n, &info, 1);
    if (info == 0) return;
    for (size_t i = 0; i < size; ++i) {
      for (size_t j = i + 1; j < size; ++j) matrix[i * size + j] = matrix[j * size + i];
    }
  }
  std::ranges::fill(matrix, 0);
  for (size_t i = 0; i < size; ++i) matrix[i * size + i] = 1;
}

}  // namespace

std::vector<float> round_second_order(std::span<float> weights, std::vector<float> moments, const MatrixGrid& grid,
                                      float damping) {
  constexpr int kPanel = 64;
  use_one_blas_thread();
  const int rows = static_cast<int>(grid.steps.size());
  const int n = static_cast<int>(weights.size() / rows);
  const std::vector<int> order = column_order(moments, n);
  permute(moments, order);
  factorise(moments, n, damping);
  const auto factor = [&](size_t i, size_t j) { return &moments[i * n + j]; };

  // These hold a column in each row: `errors` in rounding order, `codes` in the weights' own.
  std::vector<float> errors(weights.size());
  std::vector<float> codes(weights.size());
  std::vector<float> pushed(static_cast<size_t>(kPanel) * rows);
  const auto line = [rows](std::vector<float>& matrix, size_t index) { return matrix.data() + index * rows; };
  std::vector<bool> done(n);
  std::vector<float> losses(rows);
  for (int end = n; end > 0; end -= kPanel) {
    const int first = std::max(end - kPanel, 0);
    std::ranges::fill(pushed, 0);
    if (end < n) {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, end - first, rows, n - end, 1, factor(first, end), n,
                  line(errors, end), rows, 0, pushed.data(), rows);
    }
    for (int k = end - 1; k >= first; --k) {
      float* push = line(pushed, k - first);
      if (k + 1 < end) {
        cblas_sgemv(CblasRowMajor, CblasTrans, end - k - 1, rows, 1, line(errors, k + 1), rows, factor(k, k + 1), 1, 1,
                    push, 1);
      }
      const size_t column = order[k];
      const size_t partner = column ^ 1U;
      const bool paired = grid.pair_limit > 0 && partner < done.size() && done[partner];
      const auto limit = static_cast<float>(grid.pair_limit);
      const float* scales = &grid.scales[column / grid.block * rows];
      for (size_t r = 0; r < grid.steps.size(); ++r) {
        float& weight = weights[r * n + column];
        Range allowed = grid.steps[r];
        if (paired) allowed = allowed.intersection({-limit - line(codes, partner)[r], limit - line(codes, partner)[r]});
        const float code =
            std::clamp(std::rint((weight + push[r] / *factor(k, k)) / scales[r]), allowed.min, allowed.max);
        line(codes, column)[r] = code;
        line(errors, k)[r] = weight - code * scales[r];
        weight = code * scales[r];
        const float left = line(errors, k)[r] * *factor(k, k) + push[r];
        losses[r] += left * left;
      }
      done[column] = true;
    }
  }
  return losses;
}

}  // namespace bitwright
