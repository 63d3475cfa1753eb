#include "bitwright/ir/patches.h"

#include <gtest/gtest.h>

#include <numeric>

namespace bitwright {
namespace {

using Floats = std::vector<float>;

/// Of an input that holds 1, 2, 3 and so on.
Floats patches(const Window& window, const Shape& shape, int64_t wanted = 100) {
  Floats input(element_count(shape));
  std::iota(input.begin(), input.end(), 1);
  Floats rows;
  append_patches(window, shape, input, wanted, 0, rows);
  return rows;
}

Window line(int64_t channels, int64_t kernel) {
  return {.channels = channels,
          .channels_last = false,
          .kernel = {kernel},
          .strides = {1},
          .dilations = {1},
          .pads = {0, 0}};
}

TEST(Patches, RunOverKernelPositionsAndThenChannelsInBothLayouts) {
  Window window = line(2, 2);
  EXPECT_EQ(patches(window, {1, 2, 3}), (Floats{1, 4, 2, 5, 2, 5, 3, 6}));
  window.channels_last = true;
  EXPECT_EQ(patches(window, {1, 3, 2}), (Floats{1, 2, 3, 4, 3, 4, 5, 6}));
}

TEST(Patches, KeepGroupsApart) {
  Window window = line(2, 2);
  window.groups = 2;
  EXPECT_EQ(patches(window, {1, 2, 2}), (Floats{1, 2, 3, 4}));
}

TEST(Patches, FollowPaddingStridesAndDilation) {
  Window window = line(1, 2);
  window.pads = {1, 0};
  window.strides = {2};
  window.dilations = {2};
  EXPECT_EQ(patches(window, {1, 1, 4}), (Floats{0, 2, 2, 4}));
  window.same_padding = true;
  EXPECT_EQ(patches(window, {1, 1, 4}), (Floats{1, 3, 3, 0}));
}

TEST(Patches, OfATransposedConvolutionHoldWhatReachesEachOutput) {
  Window window = line(1, 2);
  window.strides = {2};
  window.transposed = true;
  EXPECT_EQ(patches(window, {1, 1, 2}), (Floats{1, 0, 0, 1, 2, 0, 0, 2}));
}

TEST(Patches, AreDrawnOneFromEachEqualPartOfTheInput) {
  const Floats rows = patches({.channels = 1}, {100, 1}, 4);
  ASSERT_EQ(rows.size(), 4);
  for (size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(static_cast<size_t>(rows[i] - 1) / 25, i);
}

TEST(Patches, AreNoneWhereTheWindowDoesNotFit) { EXPECT_TRUE(patches(line(3, 2), {1, 2, 3}).empty()); }

}  // namespace
}  // namespace bitwright
