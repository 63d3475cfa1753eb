#include "bitwright/ir/split_constants.h"

#include <gtest/gtest.h>

#include "bitwright/ir/test_graph.h"
#include "bitwright/ir/text_form.h"

namespace bitwright {
namespace {

TEST(SplitSharedConstants, GivesEachReaderAValueOverTheSameBuffer) {
  TestGraph g;
  const ValueId c = g.random({4});
  const Graph graph = split_shared_constants(g.returning({g.op("Mul", {g.op("Add", {g.input({4}), c}), c})}));

  const ValueId copy = graph.nodes[1].inputs[1];
  EXPECT_EQ(graph.nodes[0].inputs[1], c);
  EXPECT_NE(graph.values[copy].name, graph.values[c].name);
  EXPECT_EQ(graph.values[copy].data.bytes().view.data(), g[c].data.bytes().view.data());
}

TEST(SplitSharedConstants, KeepsAReturnedConstantForTheOutput) {
  TestGraph g;
  const ValueId c = g.random({4});
  const Graph graph = split_shared_constants(g.returning({g.op("Add", {g.input({4}), c}), c}));

  EXPECT_NE(graph.nodes[0].inputs[1], c);
  EXPECT_EQ(graph.main().outputs[1], c);
}

TEST(SplitSharedConstants, LeavesIntegersShared) {
  TestGraph g;
  const ValueId shape = g.integers({4});
  const Graph before = g.returning({g.op("Reshape", {g.op("Reshape", {g.input({4}), shape}), shape})});

  EXPECT_EQ(to_text(split_shared_constants(before)), to_text(before));
}

}  // namespace
}  // namespace bitwright
