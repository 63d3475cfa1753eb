#include "bitwright/numerics/halves.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <bit>

namespace bitwright {
namespace {

/// Every half's number, and the floats on and beside the ties of both types; an odd count leaves a tail.
Tensor edge_cases() {
  std::vector<float> values{1};
  for (uint32_t top = 0; top < (1U << 20U); top += top % 64 == 17 ? 47 : 1) {
    for (const uint32_t bits : {top << 12U, (top << 12U) + 1, (top << 12U) - 1}) {
      values.push_back(std::bit_cast<float>(bits));
    }
  }
  return Tensor::list(std::move(values));
}

TEST(Halves, EveryInstructionSetGivesTheScalarBits) {
  const Tensor values = edge_cases();
  for (const DType type : {DType::Float16, DType::BFloat16}) {
    const Tensor narrow = values.cast(type);
    const Tensor wide = narrow.cast(DType::Float32);
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_TRUE(cast_floats(values, type) == narrow) << hwy::TargetName(target);
      EXPECT_TRUE(cast_floats(narrow, DType::Float32) == wide) << hwy::TargetName(target);
      std::vector<float> rounded(values.size());
      round_to_half(values.values<float>(), type, rounded.data());
      EXPECT_TRUE(Tensor::list(rounded) == wide) << hwy::TargetName(target);
      hwy::SetSupportedTargetsForTest(0);
    }
  }
}

TEST(Halves, LossCountsWhatBecomesZeroAndPassesOverInfinity) {
  const float infinity = std::numeric_limits<float>::infinity();
  const HalfLoss loss =
      half_loss(Tensor::list<float>({0, -0x1p-25F, 0x1.01p-25F, 1e-12F, -7, -infinity}), DType::Float16);
  EXPECT_EQ(loss.vanished, 2);
  EXPECT_EQ(loss.magnitude, 7);
}

TEST(Halves, TheLargestFloatOverflowsBothTypes) {
  EXPECT_FALSE(overflows(65519, DType::Float16));
  EXPECT_TRUE(overflows(65520, DType::Float16));
  EXPECT_FALSE(overflows(1e38F, DType::BFloat16));
  EXPECT_TRUE(overflows(std::numeric_limits<float>::max(), DType::BFloat16));
}

}  // namespace
}  // namespace bitwright
