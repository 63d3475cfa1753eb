#include "bitwright/ir/footprint.h"

#include <gtest/gtest.h>

#include "bitwright/ir/test_graph.h"

namespace bitwright {
namespace {

constexpr uint64_t kChannel = sizeof(float) * 8 * 8;

TEST(Footprint, AChainHoldsOneNodesInputAndOutput) {
  TestGraph g;
  const ValueId wide = g.conv(g.input({1, 3, 8, 8}), {.channels = 16});
  const ValueId narrow = g.conv(wide, {.channels = 4});

  EXPECT_EQ(peak_activation_bytes(g.returning({g.relu(narrow)})), (16 + 4) * kChannel);
}

TEST(Footprint, ASkipIsHeldUntilItsLastReader) {
  TestGraph g;
  const ValueId x = g.input({1, 3, 8, 8});
  const ValueId branch = g.conv(g.relu(g.conv(x, {.channels = 16})), {.channels = 3});

  EXPECT_EQ(peak_activation_bytes(g.returning({g.op("Add", {x, branch})})), (3 + 16 + 16) * kChannel);
}

TEST(Footprint, AnEarlyOutputIsHeldToTheEnd) {
  TestGraph g;
  const ValueId early = g.conv(g.input({1, 1, 8, 8}), {.channels = 2});
  const ValueId late = g.relu(g.conv(early, {.channels = 16}));

  EXPECT_EQ(peak_activation_bytes(g.returning({early, late})), (2 + 16 + 16) * kChannel);
}

TEST(Footprint, AnOpenBatchCountsAsOne) {
  TestGraph g;

  EXPECT_EQ(peak_activation_bytes(g.returning({g.relu(g.input({-1, 1, 8, 8}))})), 2 * kChannel);
}

}  // namespace
}  // namespace bitwright
