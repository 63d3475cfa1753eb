#include "bitwright/train/rebatch.h"

#include <gtest/gtest.h>

#include "bitwright/ir/test_graph.h"
#include "bitwright/train/ops.h"
#include "bitwright/train/step.h"

namespace bitwright::training {
namespace {

const Shape kSample{1, 2, 4, 4};

std::optional<Graph> opened(const Graph& graph) {
  return rebatched(graph, graph.feeds(), {random_tensor(kSample, 1)}, {random_tensor(kSample, 2)});
}

/// Five samples at once against each on its own in the graph as it was.
void expect_any_batch(const Graph& graph) {
  const std::optional<Graph> open = opened(graph);
  ASSERT_TRUE(open);
  const Tensor batch = random_tensor({5, 2, 4, 4}, 3);
  const Tensor all = Step(open.value(), {}).run({batch}).outputs[0];
  const Step single(graph, {});
  for (size_t i = 0; i < 5; ++i) {
    const Tensor own = single.run({borrowed(kSample, batch.values<float>().subspan(i * 32, 32))}).outputs[0];
    ASSERT_EQ(all.size(), 5 * own.size());
    for (int64_t j = 0; j < own.size(); ++j) {
      EXPECT_NEAR(all.values<float>()[i * own.size() + j], own.values<float>()[j], 1e-5);
    }
  }
}

TEST(Rebatch, OpensReshapesThatSpellOutOrFoldInTheBatch) {
  TestGraph g(kOpset);
  const ValueId rows = g.op("Reshape", {g.conv(g.input(kSample), {}), g.integers({4, 16})}, {}, Shape{4, 16});
  expect_any_batch(g.returning({g.op("Reshape", {g.gemm(rows, 3), g.integers({1, -1})}, {}, Shape{1, 12})}));
}

TEST(Rebatch, OpensResizesSlicesAndConcatenationsWithAConstant) {
  TestGraph g(kOpset);
  const ValueId large =
      g.op("Resize", {g.input(kSample), kNone, kNone, g.integers({1, 2, 8, 8})}, {}, Shape{1, 2, 8, 8});
  const ValueId half = g.op("Slice", {large, g.integers({0, 1}), g.integers({1, 2})}, {}, Shape{1, 1, 8, 8});
  expect_any_batch(g.returning({g.concat({g.random({1, 1, 8, 8}), half})}));
}

TEST(Rebatch, KeepsFakeQuantization) {
  TestGraph g(kOpset);
  const Term x{&g.builder(), g.input(kSample)};
  const Term rounded = fake_quantize(x, x.scalar(0.5F), x.scalar(0), {.codes = {-2, 1}});
  expect_any_batch(g.returning({op("Reshape", {rounded, x.integers({1, 32})}).id}));
}

TEST(Rebatch, RefusesAGraphThatWouldMixItsSamples) {
  TestGraph g(kOpset);
  const Term x{&g.builder(), g.input(kSample)};
  EXPECT_FALSE(opened(g.returning({(x - mean(x)).id})));
  EXPECT_FALSE(opened(g.returning({mean(x).id})));
  EXPECT_FALSE(opened(g.returning({op("Squeeze", {x, x.integers({0})}).id})));
}

}  // namespace
}  // namespace bitwright::training
