#include "bitwright/algorithms/form_noise.h"

#include <numeric>

#include "bitwright/base/random.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/numerics/quantile.h"

namespace bitwright {
namespace {

float weighted_squares(std::span<const float> row, const std::vector<float>& weights) {
  return std::transform_reduce(row.begin(), row.end(), weights.begin(), 0.0F, std::plus(),
                               [](float value, float weight) { return value * value * weight; });
}

void round_into(std::span<const float> row, const std::optional<Encoding>& encoding, std::span<float> result) {
  if (!encoding) {
    std::ranges::copy(row, result.begin());
    return;
  }
  const float zero = 0;
  std::vector<int32_t> codes(row.size());
  round_to_codes(row, encoding->scale.data(), &zero, 0, encoding->steps(), codes.data());
  std::ranges::transform(codes, result.begin(),
                         [&](int32_t code) { return static_cast<float>(code) * encoding->scale[0]; });
}

double relative_clipping(const ColumnSummary& columns, Range range, const std::vector<float>& weights) {
  double error = 0;
  double signal = 0;
  for (size_t i = 0; i < columns.ranges.size(); ++i) {
    error += weights[i] * columns.unseen_clipping(i, range);
    signal += weights[i] * columns.power(i);
  }
  return std::isnormal(signal) ? error / signal : 0;
}

}  // namespace

FormNoise::FormNoise(const Precision& precision, const DenseWeights& weights, int64_t block_size, Range range,
                     const ColumnSummary& columns, float weight_share)
    : precision_(&precision), range_(range), power_(weights.power()) {
  const int64_t block = !precision.block_ops.empty() && block_size > 0 ? block_size : std::ssize(power_);
  weight_noise_ = weights.noise(precision.weights, block, std::vector<float>(power_.size(), 1));
  for (float& noise : weight_noise_) noise *= weight_share;
  if (const float seen = columns.range().magnitude(); std::isnormal(seen)) {
    widening_ = std::max(range.magnitude() / seen, 1.0F);
  }
  if (precision.activations || precision.dynamic) {
    unseen_error_ = columns.tail_weight() * relative_clipping(columns, range, power_);
  }
}

void FormNoise::disturb(std::span<const float> values, std::span<float> result, Random& random) const {
  const size_t width = power_.size();
  const std::optional<Encoding> encoding = input_encoding(values);
  const float all_power = std::max(std::reduce(power_.begin(), power_.end()), std::numeric_limits<float>::min());
  std::ranges::copy(values, result.begin());
  for (size_t first = 0; first + width <= values.size(); first += width) {
    const auto row = values.subspan(first, width);
    round_into(row, encoding, result.subspan(first, width));
    const float size = std::sqrt(weight_error(row) / all_power);
    for (float& value : result.subspan(first, width)) value += random.below(2) == 0 ? size : -size;
  }
}

double FormNoise::relative_error(std::span<const float> values) const {
  constexpr size_t kMostRows = 64;
  const size_t width = power_.size();
  const size_t step = width * (values.size() / width / kMostRows + 1);
  const std::optional<Encoding> encoding = input_encoding(values);
  std::vector<float> signals;
  std::vector<float> errors;
  std::vector<float> misses(width);
  for (size_t first = 0; first + width <= values.size(); first += step) {
    const auto row = values.subspan(first, width);
    round_into(row, encoding, misses);
    std::ranges::transform(row, misses, misses.begin(), std::minus());
    signals.push_back(weighted_squares(row, power_));
    errors.push_back(weighted_squares(misses, power_) + weight_error(row));
  }
  const float typical = median(signals);
  double sum = 0;
  for (size_t row = 0; row < signals.size(); ++row) {
    const float signal = std::max(signals[row], typical);
    if (std::isnormal(signal)) sum += errors[row] / signal / static_cast<double>(signals.size());
  }
  return sum;
}

/// Kernels that take float inputs round them in small blocks or not at all, which loses next to nothing.
std::optional<Encoding> FormNoise::input_encoding(std::span<const float> values) const {
  if (precision_->activations) return encode(*precision_->activations, {range_});
  if (!precision_->dynamic) return std::nullopt;
  const Range own = extent_of(values).range;
  return encode(Scheme{}, {{own.min * widening_, own.max * widening_}});
}

float FormNoise::weight_error(std::span<const float> row) const { return weighted_squares(row, weight_noise_); }

}  // namespace bitwright
