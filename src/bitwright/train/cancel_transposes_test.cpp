#include "bitwright/train/cancel_transposes.h"

#include <gmock/gmock.h>

#include "bitwright/train/term.h"

namespace bitwright::training {
namespace {

using testing::ElementsAre;

std::vector<std::string> ops_left(const std::function<Term(Term)>& formula) {
  Graph graph;
  Builder builder(graph);
  graph.main().outputs = {formula({&builder, builder.input("x", DType::Float32, to_dims({3, 3, 3}))}).id};
  std::vector<std::string> ops;
  for (const Node& node : cancel_transposes(graph).nodes) ops.push_back(node.op);
  return ops;
}

TEST(CancelTransposes, ThroughClampsAndSums) {
  EXPECT_THAT(ops_left([](Term x) {
                const Term turned = transpose(x, {1, 2, 0});
                return -transpose(op("Relu", {turned}) + turned, {2, 0, 1});
              }),
              ElementsAre("Relu", "Add", "Neg"));
}

TEST(CancelTransposes, LeavesAPairThatIsNoInverseAndASumOfTwoLayouts) {
  EXPECT_THAT(ops_left([](Term x) { return -transpose(transpose(x, {1, 2, 0}), {1, 2, 0}); }),
              ElementsAre("Transpose", "Transpose", "Neg"));
  EXPECT_THAT(ops_left([](Term x) { return transpose(transpose(x, {1, 2, 0}) + x, {2, 0, 1}); }),
              ElementsAre("Transpose", "Add", "Transpose"));
}

}  // namespace
}  // namespace bitwright::training
