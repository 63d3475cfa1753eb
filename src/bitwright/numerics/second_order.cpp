#include "bitwright/numerics/second_order.h"

#include <numeric>
#include <optional>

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
/// Returns what it added to the diagonal, or nothing in that case.
std::optional<float> factorise(std::vector<float>& matrix, int n, float damping) {
  const size_t size = n;
  std::vector<float> diagonal(size);
  for (size_t i = 0; i < size; ++i) diagonal[i] = std::max(matrix[i * size + i], 0.0F);
  const auto mean = static_cast<float>(std::accumulate(diagonal.begin(), diagonal.end(), 0.0) / n);
  for (float added = damping * mean; std::isnormal(added) && added < 1e4F * mean; added *= 10) {
    for (size_t i = 0; i < size; ++i) matrix[i * size + i] = diagonal[i] + added;
    int info = 0;
    spotrf_("L", &n, matrix.data(), &n, &info, 1);
    if (info == 0) return added;
    for (size_t i = 0; i < size; ++i) {
      for (size_t j = i + 1; j < size; ++j) matrix[i * size + j] = matrix[j * size + i];
    }
  }
  std::ranges::fill(matrix, 0);
  for (size_t i = 0; i < size; ++i) matrix[i * size + i] = 1;
  return std::nullopt;
}

/// Rounds a few rows at a time, which keeps its work in the cache and its memory small.
class Rounder {
 public:
  static constexpr int kRows = 256;

  Rounder(std::vector<float> moments, int width, const MatrixGrid& grid, float damping, bool polishes)
      : grid_(grid), n_(width), order_(column_order(moments, width)), factor_(std::move(moments)) {
    permute(factor_, order_);
    if (polishes && grid.pair_limit == 0) damped_ = factor_;
    const std::optional<float> added = factorise(factor_, n_, damping);
    if (!added) damped_.clear();
    for (size_t i = 0; i < damped_.size(); i += n_ + 1) damped_[i] = std::max(damped_[i], 0.0F) + added.value_or(0);
  }

  /// `weights` and `losses` are those of the rows from `first_row` on, of `all_rows`.
  void round(std::span<float> weights, std::span<float> losses, size_t first_row, size_t all_rows) {
    constexpr int kPanel = 64;
    rows_ = static_cast<int>(losses.size());
    values_.resize(weights.size());
    errors_.resize(weights.size());
    codes_.resize(weights.size());
    done_.assign(n_, false);
    cblas_somatcopy(CblasRowMajor, CblasTrans, rows_, n_, 1, weights.data(), n_, values_.data(), rows_);
    std::vector<float> pushed(static_cast<size_t>(kPanel) * rows_);
    for (int end = n_; end > 0; end -= kPanel) {
      const int first = std::max(end - kPanel, 0);
      std::ranges::fill(pushed, 0);
      if (end < n_) {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, end - first, rows_, n_ - end, 1, factor(first, end), n_,
                    line(errors_, end), rows_, 0, pushed.data(), rows_);
      }
      for (int k = end - 1; k >= first; --k) {
        float* push = line(pushed, k - first);
        if (k + 1 < end) {
          cblas_sgemv(CblasRowMajor, CblasTrans, end - k - 1, rows_, 1, line(errors_, k + 1), rows_, factor(k, k + 1),
                      1, 1, push, 1);
        }
        round_column(k, order_[k] / grid_.block * all_rows + first_row, push, losses);
      }
    }
    if (!damped_.empty()) polish(losses, first_row, all_rows);
    cblas_somatcopy(CblasRowMajor, CblasTrans, n_, rows_, 1, values_.data(), rows_, weights.data(), n_);
  }

 private:
  const float* factor(size_t i, size_t j) const { return &factor_[i * n_ + j]; }
  float* line(std::vector<float>& matrix, size_t index) const { return matrix.data() + index * rows_; }

  void round_column(int k, size_t first_scale, const float* push, std::span<float> losses) {
    const size_t column = order_[k];
    const size_t partner = column ^ 1U;
    const bool paired = grid_.pair_limit > 0 && partner < done_.size() && done_[partner];
    const auto limit = static_cast<float>(grid_.pair_limit);
    const float pivot = *factor(k, k);
    for (int r = 0; r < rows_; ++r) {
      float& weight = line(values_, column)[r];
      const float scale = grid_.scales[first_scale + r];
      Range allowed = grid_.steps[first_scale + r];
      if (paired) allowed = allowed.intersection({-limit - line(codes_, partner)[r], limit - line(codes_, partner)[r]});
      const float code = std::clamp(std::rint((weight + push[r] / pivot) / scale), allowed.min, allowed.max);
      line(codes_, column)[r] = code;
      line(errors_, k)[r] = weight - code * scale;
      weight = code * scale;
      const float left = line(errors_, k)[r] * pivot + push[r];
      losses[r] += left * left;
    }
    done_[column] = true;
  }

  /// Coordinate descent: moves one code at a time while that lowers its row's loss.
  void polish(std::span<float> losses, size_t first_row, size_t all_rows) {
    constexpr int kMostSweeps = 4;
    std::vector<float> pulls(errors_.size());  // half the loss's gradient by each error, a row after the other
    cblas_sgemm(CblasRowMajor, CblasTrans, CblasNoTrans, rows_, n_, n_, 1, errors_.data(), rows_, damped_.data(), n_, 0,
                pulls.data(), n_);
    for (size_t r = 0; r < losses.size(); ++r) {
      float* pull = &pulls[r * n_];
      bool moved = true;
      for (int sweep = 0; sweep < kMostSweeps && std::exchange(moved, false); ++sweep) {
        for (size_t k = 0; k < order_.size(); ++k) {
          const size_t own = order_[k] / grid_.block * all_rows + first_row + r;
          const float* row = &damped_[k * n_];
          const float wanted = pull[k] / row[k] / grid_.scales[own];
          if (!(std::abs(wanted) > 0.5F)) continue;
          float& code = line(codes_, order_[k])[r];
          const float next = std::clamp(code + std::rint(wanted), grid_.steps[own].min, grid_.steps[own].max);
          const float change = (next - std::exchange(code, next)) * grid_.scales[own];
          if (change == 0) continue;
          line(values_, order_[k])[r] = next * grid_.scales[own];
          losses[r] += change * (change * row[k] - 2 * pull[k]);
          cblas_saxpy(n_, -change, row, 1, pull, 1);
          moved = true;
        }
      }
    }
  }

  const MatrixGrid& grid_;
  int n_;
  int rows_ = 0;
  std::vector<int> order_;
  std::vector<float> factor_;
  std::vector<float> damped_;  ///< The matrix that was factorised, if it is needed for polishing.
  /// These hold a column in each row: `errors_` in rounding order, the others in the weights' own.
  std::vector<float> values_;
  std::vector<float> errors_;
  std::vector<float> codes_;
  std::vector<bool> done_;
};

}  // namespace

std::vector<float> round_second_order(std::span<float> weights, std::vector<float> moments, const MatrixGrid& grid,
                                      float damping, bool polishes) {
  use_one_blas_thread();
  const auto width = static_cast<size_t>(std::llround(std::sqrt(moments.size())));
  std::vector<float> losses(weights.size() / width);
  Rounder rounder(std::move(moments), static_cast<int>(width), grid, damping, polishes);
  for (size_t first = 0; first < losses.size(); first += Rounder::kRows) {
    const size_t rows = std::min<size_t>(Rounder::kRows, losses.size() - first);
    rounder.round(weights.subspan(first * width, rows * width), std::span(losses).subspan(first, rows), first,
                  losses.size());
  }
  return losses;
}

}  // namespace bitwright
