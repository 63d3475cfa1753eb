#include "bitwright/algorithms/blocks.h"

#include <gmock/gmock.h>

#include "bitwright/train/ops.h"

namespace bitwright {
namespace {

using testing::ElementsAre;
using training::op;
using training::Term;

/// Residual blocks of two products each, whose weights are parts. Each also reads a mask that is made from the input.
struct Residuals {
  Graph graph;
  std::vector<ValueId> parts;
  std::vector<ValueId> sums;
  ValueId mask;

  explicit Residuals(int count) {
    Builder builder(graph);
    Term x{&builder, builder.input("x", DType::Float32, to_dims({1, 4}))};
    const Term side = op("Sign", {x});
    mask = side.id;
    const auto layer = [&](Term input) {
      parts.push_back(builder.input("w", DType::Float32, to_dims({4, 4})));
      return op("MatMul", {input, {&builder, parts.back()}});
    };
    for (int i = 0; i < count; ++i) {
      x = x + layer(layer(x) * side);
      sums.push_back(x.id);
    }
    graph.main().outputs = {x.id};
  }

  std::vector<Block> blocks(int most) const {
    Graph exact = graph;
    exact.main().inputs.resize(1);
    return split_into_blocks(training::with_shapes(graph), parts, exact, most);
  }
};

TEST(Blocks, EndAfterEachResidualSumAndReadSideValuesFromBefore) {
  const Residuals net(3);
  const std::vector<Block> blocks = net.blocks(12);
  ASSERT_EQ(blocks.size(), 3);
  EXPECT_THAT(blocks[1].inputs, ElementsAre(net.mask, net.sums[0]));
  EXPECT_THAT(blocks[1].outputs, ElementsAre(net.sums[1]));
  EXPECT_THAT(blocks[1].parts, ElementsAre(2, 3));
  EXPECT_THAT(blocks[2].outputs, ElementsAre(net.sums[2]));
}

TEST(Blocks, GrowInADeepModel) {
  const Residuals net(9);
  const std::vector<Block> blocks = net.blocks(3);
  ASSERT_EQ(blocks.size(), 3);
  EXPECT_THAT(blocks[0].outputs, ElementsAre(net.sums[2]));
}

}  // namespace
}  // namespace bitwright
