#include "bitwright/algorithms/fold_constants.h"

#include "bitwright/algorithms/test_outputs.h"
#include "bitwright/ir/text_form.h"

namespace bitwright {
namespace {

std::string ops_left(const Graph& graph) { return ops_text(fold_constants(graph, Workers())); }

void expect_folded(const Graph& before, const std::string& ops) {
  const Graph after = fold_constants(before, Workers());
  EXPECT_EQ(ops_text(after), ops);
  expect_same_outputs(before, after, noise_for(before));
}

TEST(FoldConstants, FoldsInEveryBody) {
  TestGraph g;
  const ValueId x = g.input({4});
  const ValueId outer = g.op("Neg", {g.random({4})});
  const ValueId y = in_branches(g, [&] { return g.op("Add", {x, g.op("Mul", {outer, g.random({4})})}); });

  expect_folded(g.returning({y}), "Add Add If");
}

TEST(FoldConstants, FoldsABranchThatIsAllConstant) {
  TestGraph g;
  expect_folded(g.returning({in_branches(g, [&] { return g.op("Neg", {g.random({4})}); })}), "If");
}

TEST(FoldConstants, FollowsShapesThatDependOnFoldedShapes) {
  TestGraph g;
  Builder& b = g.builder();
  ValueId y = g.input({2, 3, 4});
  for (int i = 0; i < 3; ++i) {
    const ValueId last = b.op("Div", {b.op("Shape", {y}, {{"start", int64_t{-1}}}), g.integers({i == 0 ? 2 : 1})});
    y = b.op("Reshape", {y, b.op("Concat", {g.integers({-1}), last}, {{"axis", int64_t{0}}})});
  }

  expect_folded(g.returning({y, b.op("Size", {y})}), "Reshape Reshape Reshape");
}

TEST(FoldConstants, ReadsOnlyTheSizesThatAreFixed) {
  TestGraph g;
  const ValueId x = g.input({-1, 3});
  Builder& b = g.builder();

  expect_folded(g.returning({b.op("Shape", {x}), b.op("Size", {x}), b.op("Shape", {x}, {{"start", int64_t{1}}})}),
                "Shape Size");
}

TEST(FoldConstants, LeavesRandomQuantizingAndUnknownOps) {
  TestGraph g;
  Builder& b = g.builder();
  b.graph().opsets["acme"] = 1;
  const ValueId c = g.random({4});
  const ValueId scale = g.constant(Tensor::scalar(0.1F));
  const ValueId unknown = g.op("Relu", {c});
  b.graph().nodes.back().domain = "acme";

  EXPECT_EQ(ops_left(g.returning({unknown, g.op("RandomNormalLike", {c}), b.op("QuantizeLinear", {c, scale}),
                                  b.op("DequantizeLinear", {g.constant(Tensor::list<int8_t>({1})), scale})})),
            "Relu RandomNormalLike QuantizeLinear DequantizeLinear");
}

TEST(FoldConstants, MakesNoLargeConstantFromSmallOnes) {
  TestGraph g;
  Builder& b = g.builder();
  const ValueId small = b.op("ConstantOfShape", {b.op("Abs", {g.integers({8, 8})})});
  const ValueId large = b.op("ConstantOfShape", {b.op("Abs", {g.integers({1000, 1000})})});
  const ValueId outer = b.op("Add", {g.random({500, 1}), g.random({1, 500})});

  EXPECT_EQ(ops_left(g.returning({small, large, outer, b.op("Neg", {g.random({500, 500})})})), "ConstantOfShape Add");
}

TEST(FoldConstants, LeavesOnlyTheNodeThatFailsAndWhatFollowsIt) {
  TestGraph g;
  const ValueId first = g.op("Neg", {g.random({4})});
  const ValueId failing = g.relu(g.op("Gather", {first, g.integers({9})}, {}, Shape{1}));

  EXPECT_EQ(ops_left(g.returning({failing, g.op("Abs", {first})})), "Gather Relu");
}

TEST(FoldConstantsDeathTest, NeedsNoRuntimeWhenThereIsNothingToRun) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which the runtime is not loaded yet.
  TestGraph g;
  const Graph graph = g.returning({g.builder().op("Shape", {g.relu(g.input({4}))})});
  const auto fold = [&] {
    setenv("BITWRIGHT_ONNXRUNTIME", "/no/such/library.so", 1);
    std::_Exit(ops_left(graph).empty() ? 0 : 1);
  };
  EXPECT_EXIT(fold(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace bitwright
