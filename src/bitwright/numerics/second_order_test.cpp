// The statistics that refining reads, and the rounding that is built on them.
#include "bitwright/numerics/second_order.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "bitwright/base/random.h"
#include "bitwright/numerics/extremes.h"
#include "bitwright/numerics/moments.h"
#include "bitwright/numerics/quantile.h"

namespace bitwright {
namespace {

std::vector<float> normal_draws(size_t count, uint64_t seed) {
  Random random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = random.normal();
  return values;
}

/// Rows in which each column mostly repeats the one before.
std::vector<float> correlated_rows(size_t rows, size_t width) {
  std::vector<float> values = normal_draws(rows * width, 1);
  for (size_t i = 0; i < values.size(); ++i) {
    if (i % width != 0) values[i] = 0.95F * values[i - 1] + 0.2F * values[i];
  }
  return values;
}

double output_error(std::span<const float> exact, std::span<const float> rounded, std::span<const float> inputs,
                    size_t width) {
  double total = 0;
  for (size_t row = 0; row < exact.size(); row += width) {
    for (size_t sample = 0; sample < inputs.size(); sample += width) {
      double sum = 0;
      for (size_t k = 0; k < width; ++k) sum += (exact[row + k] - rounded[row + k]) * inputs[sample + k];
      total += sum * sum;
    }
  }
  return total;
}

TEST(Moments, MatchPlainSumsForEachGroupAfterAMerge) {
  for (const size_t width : {1, 6, 37}) {
    constexpr size_t kRows = 50;
    const std::vector<float> rows = normal_draws(kRows * 2 * width, width);
    Moments first(2, static_cast<int64_t>(width));
    Moments second = first;
    first.add(std::span(rows).first(width * 2 * 20));
    second.add(std::span(rows).subspan(width * 2 * 20));
    first.merge(second);

    const std::vector<float> mean = first.mean(1);
    const std::vector<float> covariance = first.second(1, true);
    for (size_t i = 0; i < width; ++i) {
      for (size_t j = 0; j < width; ++j) {
        double sum = 0;
        for (size_t at = width; at < rows.size(); at += 2 * width) {
          sum += (rows[at + i] - mean[i]) * (rows[at + j] - mean[j]);
        }
        ASSERT_NEAR(covariance[i * width + j], sum / kRows, 1e-4) << width;
      }
    }
  }
}

TEST(SecondOrderRounding, BeatsNearestRoundingAndKeepsItsGridAndPairs) {
  constexpr size_t kWidth = 150;  // more than two panels
  constexpr size_t kRows = 3;
  constexpr size_t kSamples = 1000;
  constexpr float kScale = 0.04F;
  const std::vector<float> inputs = correlated_rows(kSamples, kWidth);
  Moments moments(1, kWidth);
  moments.add(inputs);
  const std::vector<float> exact = normal_draws(kRows * kWidth, 2);
  std::vector<float> nearest = exact;
  for (float& weight : nearest) weight = std::rint(weight / kScale) * kScale;

  std::vector<float> rounded = exact;
  MatrixGrid grid{kWidth, std::vector(kRows, kScale), std::vector(kRows, Range{-127, 127})};
  const std::vector<float> losses = round_second_order(rounded, moments.second(0, false), grid, 1e-4F);
  const double error = output_error(exact, rounded, inputs, kWidth);
  EXPECT_LT(error, output_error(exact, nearest, inputs, kWidth) / 3);
  EXPECT_NEAR((losses[0] + losses[1] + losses[2]) * kSamples, error, 0.02 * error);

  // Codes that are cut off leave something for polishing to find.
  const MatrixGrid narrow{kWidth, std::vector(kRows, kScale), std::vector(kRows, Range{-40, 40})};
  std::vector<float> polished = rounded = exact;
  round_second_order(rounded, moments.second(0, false), narrow, 1e-4F);
  const std::vector<float> left = round_second_order(polished, moments.second(0, false), narrow, 1e-4F, true);
  const double least = output_error(exact, polished, inputs, kWidth);
  EXPECT_LT(least, 0.9 * output_error(exact, rounded, inputs, kWidth));
  EXPECT_NEAR((left[0] + left[1] + left[2]) * kSamples, least, 0.02 * least);

  rounded = exact;
  grid.pair_limit = 40;
  round_second_order(rounded, moments.second(0, false), grid, 0.01F);
  for (size_t i = 0; i < rounded.size(); i += 2) {
    ASSERT_NEAR(rounded[i] / kScale, std::rint(rounded[i] / kScale), 1e-3);
    ASSERT_LE(std::abs(rounded[i] + rounded[i + 1]) / kScale, 40.01);
  }
}

TEST(SecondOrderRounding, RoundsToNearestWhenTheInputsShowNothing) {
  for (const float moment : {0.0F, NAN}) {
    std::vector<float> weights{0.4F, 1.6F};
    round_second_order(weights, std::vector(4, moment), {2, {1}, {{-127, 127}}}, 0.01F);
    EXPECT_EQ(weights, (std::vector<float>{0, 2}));
  }
}

TEST(Extremes, MatchAPlainLoopInBothLayoutsOnEveryInstructionSet) {
  const Shape shape{2, 19, 300, 21};
  const std::vector<float> values = normal_draws(element_count(shape), 3);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const auto& [axis, run] : {std::pair{1, 300 * 21}, std::pair{3, 1}}) {
      const size_t channels = shape[axis];
      std::vector<Tail> expected(2 * channels);
      for (size_t i = 0; i < values.size(); ++i) {
        if (values[i] == 0) continue;
        Tail& tail = expected[i / run % channels + (values[i] > 0 ? channels : 0)];
        tail.count += 1;
        tail.peaks[0] = std::max(tail.peaks[0], std::abs(values[i]));
      }
      const Extremes actual = extremes_of(values, shape, axis);
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(actual.tails.at(i).count, expected[i].count);
        EXPECT_EQ(actual.tails.at(i).peaks, expected[i].peaks);
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Extremes, KeepTheLargestPeaksAndGiveUpWhenTheChannelsVary) {
  Extremes all;
  for (const size_t peak : Random(0).permutation(40)) {
    all.merge(extremes_of(std::vector{static_cast<float>(peak)}, {1, 1}, 1));
  }
  EXPECT_EQ(all.side(true)[0].peaks.front(), 39);
  EXPECT_EQ(all.side(true)[0].peaks.back(), 40 - Tail::kKept);
  all.merge(extremes_of(std::vector{1.0F, 2.0F}, {1, 2}, 1));
  EXPECT_TRUE(all.tails.empty());
}

TEST(Quantile, FindsBothSidesOfANormalDistribution) {
  const std::vector<float> values = normal_draws(8000, 4);
  const Histogram histogram = histogram_of(values, {std::ranges::min(values), std::ranges::max(values)});
  EXPECT_NEAR(quantile(histogram, values.size(), 0.16), -1, 0.06);
  EXPECT_NEAR(quantile(histogram, values.size(), 0.977), 2, 0.1);
}

}  // namespace
}  // namespace bitwright
