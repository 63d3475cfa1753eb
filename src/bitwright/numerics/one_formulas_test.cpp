#include "bitwright/numerics/one_formulas.h"

#include <gmock/gmock.h>

namespace bitwright::one {
namespace {

using testing::ElementsAre;

TEST(OneFormulas, Uint8CoversZeroAndHasASmallestScale) {
  const Encoding encoding = encode_ranges(DType::UInt8, {{1, 255}, {-255, -1}, {-8, 8}, {-2e-5F, 0}, {0, 0}});
  EXPECT_THAT(encoding.scale, ElementsAre(1, 1, 16.0F / 255, 1e-5F, 1e-5F));
  EXPECT_THAT(encoding.zero_point, ElementsAre(0, 255, 128, 2, 0));
}

TEST(OneFormulas, TiesGoUpInAConstantsOwnRangeAndAwayFromZeroInABorrowedOne) {
  const Tensor values = Tensor::list<float>({-100, -0.5, 0.5, 155});
  EXPECT_THAT(quantize(values, encode_constant(DType::UInt8, values)).to_vector<int>(), ElementsAre(0, 100, 101, 255));
  EXPECT_THAT(quantize(values, encode_ranges(DType::UInt8, {{-100, 155}})).to_vector<int>(),
              ElementsAre(0, 99, 101, 255));
}

TEST(OneFormulas, AnIntegerScaleGetsAZeroPointOfItsOwn) {
  const Encoding encoding = encode_output(DType::UInt8, OutputScale::Integer, {-1, 200});
  EXPECT_THAT(encode_output(DType::UInt8, OutputScale::Integer, {-9, 1}).zero_point, ElementsAre(9));
  EXPECT_THAT(encoding.scale, ElementsAre(1));
  EXPECT_THAT(encoding.zero_point, ElementsAre(1));
}

TEST(OneFormulas, ExactValuesSurviveAndZeroKeepsAPositiveScale) {
  const Tensor values = Tensor::list<float>({0.3F, -0.7F, 0});
  for (const DType type : {DType::UInt8, DType::Int16}) {
    const Encoding encoding = encode_exactly(type, values);
    EXPECT_THAT(encoding.scale, ElementsAre(0.3F, 0.7F, 1));
    EXPECT_EQ(fake_quantize(values, encoding), values);
  }
}

TEST(OneFormulas, ABiasSaturates) {
  const Encoding tiny = encode_ranges(DType::UInt8, {{0, 0}});
  EXPECT_THAT(quantize(Tensor::list<float>({1, -1}), encode_bias(tiny, tiny)).to_vector<int>(),
              ElementsAre(2147483647, -2147483647));
}

TEST(OneFormulas, PercentilesInterpolate) {
  EXPECT_FLOAT_EQ(percentile({30, 10, 20}, 25), 15);
  EXPECT_FLOAT_EQ(percentile({30, 10, 20}, 100), 30);
  EXPECT_FLOAT_EQ(percentile({7}, 1), 7);
}

TEST(OneFormulas, TheMovingAverageTakesAShortLastBatch) {
  const std::vector<Range> ranges{{-1, 1}, {-2, 0}, {-6, 9}};
  EXPECT_EQ(moving_average(ranges, 2, 0.5), (Range{-4, 5}));
  EXPECT_EQ(moving_average(ranges, 256, 0.5), (Range{-6, 9}));
}

}  // namespace
}  // namespace bitwright::one
