#include "bitwright/numerics/divergence.h"

#include <gtest/gtest.h>

#include <cmath>

#include "bitwright/base/random.h"

namespace bitwright {
namespace {

double offset_of(const std::vector<float>& logits) {
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit);
  return std::log(sum);
}

TEST(Divergence, IsThatOfAPlainLoop) {
  for (const size_t count : {1, 3, 16, 37, 50257}) {
    Random random(count);
    std::vector<float> expected(count);
    std::vector<float> actual(count);
    for (size_t i = 0; i < count; ++i) {
      expected[i] = 3 * random.normal() - 120;  // as GPT-2's are
      actual[i] = expected[i] + random.normal() + 5;
    }
    const double expected_offset = offset_of(expected);
    const double actual_offset = offset_of(actual);
    double kl = 0;
    for (size_t i = 0; i < count; ++i) {
      kl += std::exp(expected[i] - expected_offset) * (expected[i] - expected_offset - actual[i] + actual_offset);
    }
    const Divergence got = divergence_of(expected, actual);
    EXPECT_NEAR(got.kl, kl, 1e-4) << count;
    EXPECT_NEAR(got.expected_offset, expected_offset, 1e-4) << count;
    EXPECT_NEAR(got.actual_offset, actual_offset, 1e-4) << count;
  }
}

TEST(Divergence, PassesOverMaskedTokensButNotOverNan) {
  const std::vector<float> masked{1, -INFINITY, 2};
  EXPECT_EQ(divergence_of(masked, masked).kl, 0);
  EXPECT_TRUE(std::isnan(divergence_of(masked, std::vector<float>{NAN, 0, 2}).kl));
}

}  // namespace
}  // namespace bitwright
