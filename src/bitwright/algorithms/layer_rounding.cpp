#include "bitwright/algorithms/layer_rounding.h"

#include <numeric>

#include "bitwright/numerics/pairs.h"
#include "bitwright/numerics/row_rounding.h"
#include "bitwright/numerics/second_order.h"

namespace bitwright {
namespace {

std::vector<int> inverse(const std::vector<int>& order) {
  std::vector<int> result(order.size());
  for (int i = 0; i < std::ssize(order); ++i) result[order[i]] = i;
  return result;
}

}  // namespace

LayerRounding::LayerRounding(const Tensor& weight, const Traits& traits, Quantizer& quantizer, bool thorough)
    : traits_(traits),
      encoding_(quantizer.encoding),
      pair_limit_(quantizer.pair_limit),
      thorough_(thorough),
      rows_(weight.shape()[traits.weight_axis]),
      columns_(weight.size() / rows_),
      shared_(encoding_.scheme.granularity.per_tensor()),
      blocks_(shared_ ? 1 : std::ssize(encoding_.scale) / rows_),
      length_(blocks_ > 1 ? encoding_.scheme.granularity.block[1 - traits.weight_axis] : columns_) {
  const Tensor matrix = weight.transposed(traits.weight_order);
  shape_ = matrix.shape();
  values_ = matrix.to_vector<float>();
}

void LayerRounding::choose_scales(std::span<const float> importance) {
  if (shared_) return choose_shared_scale();
  constexpr float kWiden = 1.2F;
  for (int64_t r = 0; r < rows_; ++r) {
    for (int64_t b = 0; b < blocks_; ++b) {
      float& scale = encoding_.scale[index(r, b)];
      if (encoding_.scheme.bits < 7) {
        const int64_t first = r / group_rows() * columns_ + b * length_;
        const auto own = importance.empty() ? importance : importance.subspan(first, block(r, b).size());
        const float best = least_error_scale(block(r, b), own, scale, encoding_.steps(index(r, b)));
        // Second-order rounding makes up for rounding far better than for clipping, so it prefers a wider grid.
        scale = encoding_.scheme.storable(own.empty() ? best : std::min(kWiden * best, scale));
      }
      if (pair_limit_ > 0) scale = scale_for_pairs(block(r, b), scale, pair_limit_);
    }
  }
}

void LayerRounding::round_without_data() {
  // Blocks are for the inputs of transformers, which have no common mean that errors could be balanced against.
  if (blocks_ > 1) return;
  for (int64_t r = 0; r < rows_; ++r) {
    round_row(row(r), traits_.input_channels / traits_.groups,
              {encoding_.scale[index(r, 0)], encoding_.steps(index(r, 0)), pair_limit_});
  }
  changed_ = true;
}

std::vector<float> LayerRounding::round_group(int64_t group, std::vector<float> moments, std::span<const float> mean,
                                              float damping) {
  const int64_t first = group * group_rows();
  const std::vector<float> trials = scale_trials();
  const auto mean_output = [&](int64_t r) { return std::inner_product(mean.begin(), mean.end(), row(r).begin(), 0.0); };
  std::vector<double> means;
  for (int64_t r = first; r < first + group_rows(); ++r) means.push_back(mean_output(r));

  MatrixGrid grid{.block = length_, .pair_limit = pair_limit_};
  for (int64_t b = 0; b < blocks_; ++b) {
    for (int64_t r = first; r < first + group_rows(); ++r) {
      for (const float trial : trials) grid.scales.push_back(encoding_.scale[index(r, b)] * trial);
      grid.steps.insert(grid.steps.end(), trials.size(), encoding_.steps(index(r, b)));
    }
  }
  std::vector<float> copies;
  for (int64_t r = first; trials.size() > 1 && r < first + group_rows(); ++r) {
    for (size_t t = 0; t < trials.size(); ++t) copies.insert(copies.end(), row(r).begin(), row(r).end());
  }
  const std::span<float> tried = copies.empty() ? std::span(row(first).data(), group_rows() * columns_) : copies;
  const std::vector<float> losses = round_second_order(tried, std::move(moments), grid, damping, thorough_);

  std::vector<float> lost;
  for (int64_t i = 0; i < group_rows(); ++i) {
    const auto own = std::span(losses).subspan(i * trials.size(), trials.size());
    const size_t best = std::ranges::min_element(own) - own.begin();
    encoding_.scale[index(first + i, 0)] *= trials[best];
    if (!copies.empty()) std::copy_n(&copies[(i * trials.size() + best) * columns_], columns_, row(first + i).begin());
    lost.push_back(static_cast<float>(means[i] - mean_output(first + i)));
  }
  changed_ = true;
  return lost;
}

Tensor LayerRounding::take_weight() {
  return Tensor(shape_, std::move(values_)).transposed(inverse(traits_.weight_order));
}

std::span<float> LayerRounding::row(int64_t r) { return std::span(values_).subspan(r * columns_, columns_); }

std::span<float> LayerRounding::block(int64_t r, int64_t b) {
  return row(r).subspan(b * length_, std::min(length_, columns_ - b * length_));
}

int64_t LayerRounding::index(int64_t r, int64_t b) const {
  if (shared_) return 0;
  return traits_.weight_axis == 0 ? r * blocks_ + b : b * rows_ + r;
}

/// Factors on each row's scale, of which the one that rounds best is kept. The shorter the row, the more luck there is
/// to find: each trial moves a typical weight by a good part of a step.
std::vector<float> LayerRounding::scale_trials() const {
  constexpr size_t kMostWeights = 1U << 20U;
  constexpr size_t kMostCopied = 1U << 25U;
  if (shared_ || blocks_ > 1) return {1};
  const bool few_bits = encoding_.scheme.bits < 7;
  int64_t count = values_.size() > kMostWeights ? 1 : std::clamp<int64_t>(2048 / length_, 1, 32);
  float spacing = 1.0F / 64;  // in octaves
  if (thorough_) {
    count = std::clamp<int64_t>(static_cast<int64_t>(kMostCopied / values_.size()), 1, 32);
    spacing = std::min(1.0F / static_cast<float>(count), 0.1F);
  }
  std::vector<float> trials;
  for (int64_t t = 0; t < count; ++t) {
    trials.push_back(few_bits ? std::exp2(static_cast<float>(2 * t + 1 - count) / 2 * spacing)
                              : 1 + static_cast<float>(t) / 200);
  }
  return trials;
}

void LayerRounding::choose_shared_scale() {
  float& scale = encoding_.scale[0];
  if (encoding_.scheme.bits < 7) scale = least_error_scale(values_, {}, scale, encoding_.steps());
  if (pair_limit_ == 0) return;
  std::vector<float> pairs;
  for (int64_t r = 0; r < rows_; ++r) pairs.insert(pairs.end(), row(r).begin(), row(r).end() - length_ % 2);
  scale = scale_for_pairs(pairs, scale, pair_limit_);
}

}  // namespace bitwright
