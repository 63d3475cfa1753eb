#include "bitwright/data/variations.h"

#include <gtest/gtest.h>

namespace bitwright {
namespace {

/// Two samples whose elements hold their channel, plus a fraction that tells them apart.
Samples marked(const Shape& shape, int64_t channel_run) {
  const auto read = [=](size_t index) {
    std::vector<float> values(element_count(shape));
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t channel = i / channel_run % 3;
      values[i] = static_cast<float>(channel) + static_cast<float>(2 * i + index) / 4096;
    }
    return Sample{Tensor(shape, std::move(values))};
  };
  return {2, read, [](size_t index) { return std::to_string(index); }};
}

TEST(Variations, FollowTheSamplesAndMovePixelsWithinTheirChannels) {
  for (const auto& [shape, run] : {std::pair(Shape{1, 3, 16, 20}, 320), std::pair(Shape{1, 16, 20, 3}, 1)}) {
    const Samples samples = marked(shape, run);
    const Samples varied = with_variations(samples, 10, 0);
    ASSERT_EQ(varied.count, 10);
    EXPECT_TRUE(varied.read(1) == samples.read(1));
    EXPECT_TRUE(varied.read(5) == varied.read(5));
    EXPECT_FALSE(varied.read(5) == varied.read(7));
    const std::vector<float> values = varied.read(5)[0].to_vector<float>();
    for (size_t i = 0; i < values.size(); ++i) ASSERT_EQ(static_cast<size_t>(values[i]), i / run % 3);
  }
}

TEST(Variations, AreOnlyOfPictures) { EXPECT_EQ(with_variations(marked({1, 49, 10, 1}, 1), 10, 0).count, 2); }

}  // namespace
}  // namespace bitwright
