#include "bitwright/ir/tidy.h"

#include <gtest/gtest.h>

#include "bitwright/base/error.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/ir/text_form.h"

namespace bitwright {
namespace {

TEST(Tidy, DropsWhatNoOutputNeeds) {
  TestGraph g;
  const ValueId x = g.input({4});
  const ValueId unused = g.random({4});
  g.op("Add", {x, unused});
  const Graph graph = g.returning({g.relu(x)});
  EXPECT_EQ(ops_text(sorted(graph)), "Add Relu");
  EXPECT_EQ(ops_text(tidy(graph)), "Relu");
  EXPECT_EQ(tidy(graph).constant(unused), nullptr);
}

TEST(Tidy, MovesOnlyWhatComesTooLateAndRefusesACycle) {
  TestGraph g;
  const ValueId x = g.input({4});
  const ValueId first = g.op("Abs", {x});
  const ValueId reader = g.relu(x);
  const ValueId late = g.op("Neg", {x});
  Graph graph = g.returning({reader, first});
  graph.nodes[1].inputs = {late};
  EXPECT_EQ(ops_text(tidy(graph)), "Abs Neg Relu");
  graph.nodes[2].inputs = {reader};
  EXPECT_THROW(tidy(graph), Error);
}

TEST(Tidy, KeepsWhatOnlyABranchReads) {
  TestGraph g;
  const ValueId x = g.input({4});
  const ValueId y = g.op("If", {x}, {{"then_branch", Bodies{{1}}}});
  const ValueId outer = g.relu(x);
  g.builder().graph().bodies.emplace_back();
  g.builder().enter(1);
  const ValueId inner = g.op("Neg", {outer});
  Graph graph = g.returning({y});
  graph.bodies[1].outputs = {inner};
  EXPECT_EQ(ops_text(tidy(graph)), "Relu Neg If");
}

TEST(Tidy, KeepsANodeThatHasOnlyAnEffect) {
  TestGraph g;
  const ValueId x = g.input({4});
  g.builder().add(Node{.op = "ASSIGN_VARIABLE", .inputs = {g.relu(x)}});
  EXPECT_EQ(tidy(g.returning({x})).nodes.size(), 2);
}

TEST(Tidy, CuttingDropsTheInputsOfTheRest) {
  TestGraph g;
  const ValueId x = g.input({4});
  const ValueId middle = g.relu(x);
  const Graph cut = with_outputs(g.returning({g.op("Add", {middle, g.input({4}, "other")})}), {middle});
  EXPECT_EQ(ops_text(cut), "Relu");
  EXPECT_EQ(cut.main().inputs, std::vector{x});
}

}  // namespace
}  // namespace bitwright
