#include "bitwright/numerics/column_summary.h"

#include <gtest/gtest.h>

#include <random>

namespace bitwright {
namespace {

constexpr size_t kWidth = 64;

/// Bell curves, or with `gated` the products of three, which are as seldom large as what follows a gate.
std::vector<float> rows(unsigned seed, bool gated) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(4096 * kWidth);
  for (float& value : values) value = gated ? normal(random) * normal(random) * normal(random) : normal(random);
  return values;
}

TEST(ColumnSummary, MovingItEqualsSummarisingMovedValues) {
  std::vector<float> values = rows(1, false);
  const std::vector<float> offsets(kWidth, 2);
  const std::vector<float> gains(kWidth, 3);
  const ColumnSummary moved = summarise_columns(values, kWidth).moved(offsets, gains);
  for (float& value : values) value = (value - 2) * 3;
  const ColumnSummary expected = summarise_columns(values, kWidth);
  EXPECT_EQ(moved.ranges, expected.ranges);
  EXPECT_NEAR(moved.mean(5), expected.mean(5), 1e-4);
  EXPECT_NEAR(moved.power(5), expected.power(5), 1e-3);
}

TEST(ColumnSummary, HeadroomCoversMostUnseenExtremesOfHeavyTails) {
  const ColumnSummary seen = summarise_columns(rows(1, true), kWidth);
  const ColumnSummary unseen = summarise_columns(rows(2, true), kWidth);
  const auto passed = [&](const ColumnSummary& kept) {
    int count = 0;
    for (size_t i = 0; i < kWidth; ++i) count += unseen.ranges[i].max > kept.ranges[i].max ? 1 : 0;
    return count;
  };
  EXPECT_GT(passed(seen), 20);
  EXPECT_LT(passed(seen.with_headroom()), 8);
}

TEST(ColumnSummary, HeavyTailsAreExpectedToClipMore) {
  const ColumnSummary bells = summarise_columns(rows(1, false), kWidth);
  const ColumnSummary gated = summarise_columns(rows(1, true), kWidth);
  EXPECT_EQ(bells.tail_weight(), 0);
  EXPECT_GT(gated.tail_weight(), 0.5);
  EXPECT_GT(gated.unseen_clipping(0, gated.ranges[0]), 20 * bells.unseen_clipping(0, bells.ranges[0]));
  EXPECT_LT(gated.unseen_clipping(0, {-100, 100}), gated.unseen_clipping(0, gated.ranges[0]));
}

}  // namespace
}  // namespace bitwright
