#include "bitwright/plan/smoothing_factors.h"

#include <numeric>

#include "bitwright/numerics/quantile.h"

namespace bitwright {
namespace {

/// Raised to a share of their median, so that a channel that was idle in the samples is not blown up.
std::vector<float> floored(std::vector<float> sizes, float share) {
  std::vector<float> active = sizes;
  std::erase(active, 0.0F);
  const float least = active.empty() ? 1 : median(active) * share;
  for (float& size : sizes) size = std::max(size, least);
  return sizes;
}

double expected_error(const ColumnSummary& input, const DenseWeights& weights, const SmoothingGoal& goal,
                      const Smoothing& smoothing) {
  const std::vector<float> noise = weights.noise(goal.weights, goal.block, smoothing.factors);
  Range range{0, 0};
  double exposure = 0;  // of an output to an error in every input
  double error = 0;
  double table_error = 0;
  double signal = 0;
  for (size_t i = 0; i < noise.size(); ++i) {
    const float factor = smoothing.factors[i];
    const float offset = smoothing.offsets[i];
    range = range.hull({(input.ranges[i].min - offset) / factor, (input.ranges[i].max - offset) / factor});
    exposure += weights.power()[i] * factor * factor;
    error += goal.weight_share * noise[i] / (factor * factor) * input.power(i, offset);
    table_error += noise[i] / (factor * factor);
    signal += weights.power()[i] * input.power(i, input.mean(i));
  }
  if (goal.input) error += std::pow(encode(*goal.input, {range}).scale[0], 2) / 12 * exposure;
  const double table = std::accumulate(weights.power().begin(), weights.power().end(), 0.0);
  return goal.tied && table > 0 ? error + signal * table_error / table : error;
}

}  // namespace

Smoothing best_smoothing(const ColumnSummary& input, const DenseWeights& weights, const SmoothingGoal& goal) {
  const size_t width = input.ranges.size();
  Smoothing trial{std::vector<float>(width), std::vector<float>(width, 1)};
  const double plain = expected_error(input, weights, goal, trial);
  if (!std::isnormal(plain)) return trial;

  std::vector<float> sizes(width);
  std::vector<float> strengths(width);
  for (size_t i = 0; i < width; ++i) {
    const float offset = trial.offsets[i] = goal.shifts ? input.mean(i) : 0;
    sizes[i] = goal.input ? std::max(input.ranges[i].max - offset, offset - input.ranges[i].min)
                          : std::sqrt(input.power(i, offset));
    strengths[i] = std::sqrt(weights.power()[i]);
  }
  sizes = floored(std::move(sizes), 0.25F);
  strengths = floored(std::move(strengths), 0.01F);

  trial.gain_db = static_cast<float>(10 * std::log10(plain / expected_error(input, weights, goal, trial)));
  Smoothing best = trial;
  for (const float power : {0.3F, 0.4F, 0.5F, 0.6F, 0.7F, 0.8F, 0.9F}) {
    double logs = 0;
    for (size_t i = 0; i < width; ++i) {
      logs += trial.factors[i] = power * std::log(sizes[i]) - (1 - power) * std::log(strengths[i]);
    }
    for (float& factor : trial.factors)
      factor = std::exp(factor - static_cast<float>(logs) / static_cast<float>(width));
    trial.gain_db = static_cast<float>(10 * std::log10(plain / expected_error(input, weights, goal, trial)));
    if (trial.gain_db > best.gain_db) best = trial;
  }
  return best;
}

}  // namespace bitwright
