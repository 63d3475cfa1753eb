#include "bitwright/numerics/row_rounding.h"

#include "bitwright/numerics/kernels.h"
#include "bitwright/numerics/pairs.h"

namespace bitwright {
namespace {

/// The share of an input's power that all positions of a kernel have in common.
constexpr float kCommon = 0.75F;

class Row {
 public:
  Row(std::span<float> weights, int64_t channels, const Grid& grid)
      : steps_(weights), errors_(weights.begin(), weights.end()), sums_(channels), grid_(grid) {
    std::vector<int32_t> nearest(weights.size());
    const float zero = 0;
    round_to_codes(weights, &grid.scale, &zero, 0, grid.steps, nearest.data());
    for (size_t i = 0; i < steps_.size(); ++i) {
      errors_[i] /= grid.scale;
      steps_[i] = static_cast<float>(nearest[i]);
    }
    if (grid.pair_limit > 0) limit_pairs(steps_, errors_, grid.pair_limit);
    for (size_t first = 0; first < steps_.size(); first += channels) {
      for (size_t i = first; i < first + channels; ++i) sums_[i - first] += errors_[i] -= steps_[i];
    }
  }

  void balance_kernels() {
    if (steps_.size() == sums_.size()) return;
    for (size_t channel = 0; channel < sums_.size(); ++channel) {
      while (std::abs(sums_[channel]) > 0.5F) {
        const Flip flip = cheapest(channel, std::copysign(1.0F, sums_[channel]), 0);
        if (!(flip.cost < 0)) break;
        make(flip);
      }
    }
  }

  void balance_row() {
    float total = 0;
    for (const float sum : sums_) total += sum;
    const auto wanted = std::min(static_cast<size_t>(std::rint(std::abs(total))), sums_.size() / 4);
    if (wanted == 0) return;
    // Errors spread evenly, so enough weights lie this close to a midpoint.
    const float least_error =
        std::max(0.0F, 0.5F - 4 * static_cast<float>(wanted + 4) / static_cast<float>(sums_.size()));
    std::vector<Flip> flips;
    for (size_t channel = 0; channel < sums_.size(); ++channel) {
      const Flip flip = cheapest(channel, std::copysign(1.0F, total), least_error);
      if (std::isfinite(flip.cost)) flips.push_back(flip);
    }
    const auto end = flips.begin() + static_cast<ptrdiff_t>(std::min(wanted, flips.size()));
    std::partial_sort(flips.begin(), end, flips.end());
    for (auto flip = flips.begin(); flip != end; ++flip) {
      if (allowed(flip->index, flip->direction)) make(*flip);
    }
  }

 private:
  struct Flip {
    float cost = Range::kInfinity;  ///< The growth of the expected squared error.
    size_t index = 0;
    float direction = 0;
    bool operator<(const Flip& other) const { return std::pair(cost, index) < std::pair(other.cost, other.index); }
  };

  bool allowed(size_t index, float direction) const {
    const float moved = steps_[index] + direction;
    const size_t partner = index ^ 1U;
    return grid_.steps.min <= moved && moved <= grid_.steps.max &&
           (grid_.pair_limit == 0 || partner == steps_.size() ||
            std::abs(moved + steps_[partner]) <= static_cast<float>(grid_.pair_limit));
  }

  Flip cheapest(size_t channel, float direction, float least_error) const {
    Flip best{.direction = direction};
    float most = least_error;
    for (size_t i = channel; i < steps_.size(); i += sums_.size()) {
      if (errors_[i] * direction > most && allowed(i, direction)) {
        most = errors_[i] * direction;
        best.index = i;
      }
    }
    if (most > least_error) best.cost = (1 - kCommon) * (1 - 2 * most) + kCommon * (1 - 2 * sums_[channel] * direction);
    return best;
  }

  void make(const Flip& flip) {
    steps_[flip.index] += flip.direction;
    errors_[flip.index] -= flip.direction;
    sums_[flip.index % sums_.size()] -= flip.direction;
  }

  std::span<float> steps_;
  std::vector<float> errors_;
  std::vector<float> sums_;  ///< Of the errors, by input channel.
  Grid grid_;
};

}  // namespace

float least_error_scale(std::span<const float> row, std::span<const float> importance, float widest, Range steps) {
  constexpr int kCandidates = 20;
  // A short block has no tail to clip.
  const float narrowest = row.size() > 128 ? 0.3F : 0.75F;
  std::vector<int32_t> codes(row.size());
  const float zero = 0;
  float best = widest;
  float least = Range::kInfinity;
  for (int i = 0; i <= kCandidates; ++i) {
    const float scale = widest * std::lerp(1.0F, narrowest, static_cast<float>(i) / kCandidates);
    round_to_codes(row, &scale, &zero, 0, steps, codes.data());
    float error = 0;
    for (size_t k = 0; k < row.size(); ++k) {
      const float miss = row[k] - static_cast<float>(codes[k]) * scale;
      error += miss * miss * (importance.empty() ? 1 : importance[k]);
    }
    if (error < least) {
      least = error;
      best = scale;
    }
  }
  return best;
}

void round_row(std::span<float> row, int64_t channels, const Grid& grid) {
  Row rounding(row, channels, grid);
  rounding.balance_kernels();
  rounding.balance_row();
  for (float& steps : row) steps *= grid.scale;
}

}  // namespace bitwright
