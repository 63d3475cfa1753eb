#include "bitwright/numerics/channel_means.h"

#include <gtest/gtest.h>

#include "bitwright/base/random.h"

namespace bitwright {
namespace {

void expect_scalar_results(size_t outer, size_t channels, size_t run) {
  Random random(outer + channels + run);
  std::vector<float> values(outer * channels * run);
  std::vector<float> offsets(channels);
  for (float& value : values) value = std::round(8 * random.normal()) / 8;  // Sums are exact, and some lie on the ends.
  for (float& offset : offsets) offset = random.normal();

  std::vector<uint8_t> marks(values.size(), 9);
  std::vector<MarkedSum> sums(channels);
  std::vector<float> shifted(values.size());
  mark_inside(values, {0, 1}, marks.data());
  sum_marked(values, marks.data(), run, sums);
  shift_channels(values, run, offsets, shifted.data());

  std::vector<MarkedSum> expected(channels);
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t c = i / run % channels;
    const int mark = values[i] > 0 && values[i] < 1 ? 1 : 0;
    ASSERT_EQ(marks[i], mark) << i;
    ASSERT_EQ(shifted[i], values[i] + offsets[c]) << i;
    expected[c].all += values[i];
    expected[c].marked += mark == 1 ? values[i] : 0;
    expected[c].marks += mark;
  }
  for (size_t c = 0; c < channels; ++c) {
    EXPECT_EQ(std::tie(sums[c].all, sums[c].marked, sums[c].marks),
              std::tie(expected[c].all, expected[c].marked, expected[c].marks));
  }
}

TEST(ChannelMeans, MatchScalarLoopsInEveryLayout) {
  for (const size_t channels : {1, 3, 16, 37}) {
    expect_scalar_results(1, channels, 1);
    expect_scalar_results(131, channels, 1);
    for (const size_t run : {0, 2, 49, 1100}) expect_scalar_results(2, channels, run);
  }
}

}  // namespace
}  // namespace bitwright
