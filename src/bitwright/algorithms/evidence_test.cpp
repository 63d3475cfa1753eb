#include "bitwright/algorithms/evidence.h"

#include <gtest/gtest.h>

#include <random>

namespace bitwright {
namespace {

/// A classifier of four classes that is mostly right, and a noisy copy of it. Some samples are noisier than others.
Evidence draw(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Evidence evidence(count);
  for (size_t sample = 0; sample < count; ++sample) {
    const float spread = 0.15F * std::exp(0.4F * normal(random));
    std::vector<float> exact{2, 0, 0, 0};
    std::vector<float> noisy;
    for (float& score : exact) noisy.push_back((score += normal(random)) + spread * normal(random));
    evidence.add(sample, Tensor::list(exact), Tensor::list(noisy), std::array<int64_t, 1>{0});
  }
  return evidence;
}

TEST(Evidence, BoundsFromFewSamplesHoldForMany) {
  constexpr int kDraws = 100;
  const Evidence many = draw(20'000, 0);
  int snr_held = 0;
  int flips_held = 0;
  int drop_held = 0;
  double flip_bounds = 0;
  for (int seed = 1; seed <= kDraws; ++seed) {
    const Evidence few = draw(100, seed);
    snr_held += least_snr_db(few, Evidence(0)) <= many.snr_db(0).seen ? 1 : 0;
    flips_held += few.flips().bound >= many.flips().seen ? 1 : 0;
    drop_held += few.drop().bound >= many.drop().seen ? 1 : 0;
    flip_bounds += few.flips().bound / kDraws;
  }
  EXPECT_GE(snr_held, 93);
  EXPECT_GE(flips_held, 90);
  EXPECT_GE(drop_held, 90);
  EXPECT_LT(flip_bounds, 2.5 * many.flips().seen);
  EXPECT_NEAR(least_snr_db(many, Evidence(0)), many.snr_db(0).seen, 0.3);
}

TEST(Evidence, AnExactCopyNeedsNoMargin) {
  Evidence evidence(2);
  for (size_t sample = 0; sample < 2; ++sample) {
    const Tensor scores = Tensor::list(std::vector<float>{1, 2, 3});
    evidence.add(sample, scores, scores, std::array{static_cast<int64_t>(sample + 1)});
  }
  EXPECT_EQ(evidence.accuracy(), 50);
  EXPECT_EQ(evidence.flips().bound, 0);
  EXPECT_EQ(evidence.drop().bound, 0);
}

}  // namespace
}  // namespace bitwright
