#include "bitwright/algorithms/fidelity.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "bitwright/base/random.h"

namespace bitwright {
namespace {

constexpr float kInfinity = Range::kInfinity;

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

/// Rounds to multiples of `step` the samples of shape [1, channels, width] that `value(channel)` draws.
OutputReport rounded(int samples, int64_t channels, int64_t width, float step, const std::function<float(int)>& value) {
  Fidelity fidelity;
  for (int sample = 0; sample < samples; ++sample) {
    std::vector<float> expected;
    std::vector<float> actual;
    for (int i = 0; i < channels * width; ++i) {
      expected.push_back(value(static_cast<int>(i / width)));
      actual.push_back(step * std::round(expected.back() / step));
    }
    fidelity.add(Tensor({1, channels, width}, expected), Tensor({1, channels, width}, actual));
  }
  return fidelity.report();
}

OutputReport of_one(const Tensor& expected, const Tensor& actual) {
  Fidelity fidelity;
  fidelity.add(expected, actual);
  return fidelity.report();
}

TEST(Fidelity, SumsOverSamplesOfVaryingShape) {
  Fidelity fidelity("y");
  fidelity.add(Tensor::list<float>({6}), Tensor::list<float>({7}));
  fidelity.add(Tensor({1, 2}, std::vector<float>{0, 8}), Tensor({1, 2}, std::vector<float>{0, 8}));
  EXPECT_DOUBLE_EQ(fidelity.report().snr_db, 20);
  EXPECT_EQ(fidelity.report().worst_slice, "");
}

TEST(Fidelity, FindsScoresLostBesideCoordinates) {
  Random random(1);
  const auto report = rounded(2, 84, 64, 640.F / 255,
                              [&](int channel) { return (channel < 4 ? 640.F : 1.F) * sigmoid(random.normal()); });
  EXPECT_GT(report.snr_db, 30);
  EXPECT_LT(report.worst_slice_snr_db, kCollapsedDb);
  EXPECT_EQ(report.worst_slice, "[:, 4:84]");
  EXPECT_FALSE(report.flips);
}

TEST(Fidelity, FindsOneLostChannelOnAShortAxis) {
  Random random(2);
  const auto report =
      rounded(4, 25, 64, 2.5, [&](int channel) { return (channel == 4 ? 1.F : 640.F) * random.uniform(); });
  EXPECT_LT(report.worst_slice_snr_db, kCollapsedDb);
  EXPECT_EQ(report.worst_slice, "[:, 4]");
}

TEST(Fidelity, PassesHealthyOutputs) {
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto logit = [&](int) { return 3 * random.normal(); };
    const auto probability = [&](int channel) { return channel == 7 ? 0.9F : std::exp(2 * random.normal() - 12); };
    const auto feature = [&](int channel) {
      return std::max(0.F, channel < 3 ? 0.01F * (random.normal() - 2) : logit(0));
    };
    const auto detection = [&](int channel) { return sigmoid(random.normal() - (channel % 20 == 0 ? 2.F : 12.F)); };
    EXPECT_GT(rounded(4, 1000, 1, 0.1, logit).worst_slice_snr_db, 10);
    EXPECT_GT(rounded(1, 10, 1, 0.1, logit).worst_slice_snr_db, 10);
    EXPECT_GT(rounded(4, 1000, 1, 1.F / 255, probability).worst_slice_snr_db, 10);
    EXPECT_GT(rounded(4, 32, 64, 0.05, feature).worst_slice_snr_db, 10);
    EXPECT_GT(rounded(4, 80, 20, 1.F / 255, detection).worst_slice_snr_db, 10);
  }
}

TEST(Fidelity, ForgivesOnlyTheNonFiniteValuesOfTheReference) {
  const Tensor masked = Tensor::list<float>({1, -kInfinity, NAN});
  EXPECT_EQ(of_one(masked, masked).snr_db, kIdenticalDb);
  EXPECT_FALSE(of_one(Tensor::list<float>({1, 2, 3}), masked).finite);
}

TEST(Fidelity, CountsFlipsOfClassScoresAndOfIntegers) {
  const std::vector<float> expected = {1, 2, 4, 3};
  const std::vector<float> actual = {1, 2, 3, 4};
  EXPECT_EQ(of_one(Tensor({2, 2}, expected), Tensor({2, 2}, actual)).flips, 50);
  EXPECT_EQ(of_one(Tensor({1, 4, 1, 1}, expected), Tensor({1, 4, 1, 1}, actual)).flips, 100);
  EXPECT_FALSE(of_one(Tensor({1, 1, 2, 2}, expected), Tensor({1, 1, 2, 2}, actual)).flips);
  EXPECT_EQ(of_one(Tensor::list<int64_t>({1, 2, 3, 1 << 30}), Tensor::list<int64_t>({1, 2, 3, (1 << 30) + 1})).flips,
            25);
}

TEST(Fidelity, KnowsWhenThereIsNothingToCompare) {
  EXPECT_FALSE(of_one(Tensor::list<float>({0, 0}), Tensor::list<float>({0, 1})).has_signal);
  EXPECT_EQ(of_one(Tensor::list<float>({1, 2}), Tensor::list<float>({1})).unmatched_samples, 1);
  const OutputReport found_nothing = of_one(Tensor::list<float>({1, 2}), Tensor::list<float>({}));
  EXPECT_TRUE(found_nothing.has_signal);
  EXPECT_EQ(found_nothing.snr_db, 0);
}

TEST(Slices, AreWrittenAsRuns) { EXPECT_EQ(slice_text(2, std::vector<size_t>{0, 2, 3, 4}), "[:, :, [0, 2:5]]"); }

}  // namespace
}  // namespace bitwright
