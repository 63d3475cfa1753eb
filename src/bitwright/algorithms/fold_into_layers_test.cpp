// Tests of formats/onnx/rewrites.h, here because they need the runtime.
#include "bitwright/algorithms/test_outputs.h"
#include "bitwright/formats/onnx/rewrites.h"
#include "bitwright/ir/text_form.h"

namespace bitwright {
namespace {

using onnx_format::fold_into_layers;

const Shape kImage{1, 4, 6, 6};

Graph expect_absorbed(const Graph& before, const std::string& ops) {
  Graph after = fold_into_layers(before);
  EXPECT_EQ(ops_text(after), ops);
  expect_same_outputs(before, after, noise_for(before));
  return after;
}

void expect_unchanged(const Graph& before) { EXPECT_EQ(to_text(fold_into_layers(before)), to_text(before)); }

TEST(FoldAffine, FoldsAChainIntoAConvAndRemembersIt) {
  TestGraph g;
  ValueId y = g.batch_norm(g.conv(g.input(kImage), {.groups = 2, .bias = false}));
  y = g.op("Mul", {g.random({4, 1, 1}), y}, {}, kImage);
  y = g.op("Add", {y, g.random({1, 4, 1, 1})});
  y = g.op("Div", {y, g.constant(Tensor::scalar(3.0F))});
  y = g.op("Sub", {g.random({4, 1, 1}), y}, {}, kImage);
  y = g.op("Sub", {y, g.random({1})});

  const Node conv = expect_absorbed(g.returning({y}), "Conv").nodes[0];

  EXPECT_EQ(conv.outputs, std::vector{y});
  EXPECT_EQ(conv.name, "conv");
  ASSERT_EQ(conv.absorbed.size(), 6);
  EXPECT_EQ(conv.absorbed[0].op, "BatchNormalization");
  EXPECT_EQ(conv.absorbed[5].name, g[y].name);
}

TEST(FoldAffine, FoldsIntoAGroupedConvTranspose) {
  TestGraph g;
  const ValueId y = g.op("ConvTranspose", {g.input(kImage), g.random({4, 3, 2, 2}), g.random({6})},
                         {{"group", int64_t{2}}}, Shape{1, 6, 7, 7});

  expect_absorbed(g.returning({g.batch_norm(y)}), "ConvTranspose");
}

TEST(FoldAffine, LeavesASharedWeightToItsOtherReaders) {
  TestGraph g;
  const ValueId x = g.input(kImage);
  const std::vector operands{x, g.random({4, 4, 1, 1}), g.random({4})};
  const ValueId plain = g.op("Conv", operands);
  const ValueId inner = in_branches(g, [&] { return g.batch_norm(g.op("Conv", operands)); });

  const Graph after = expect_absorbed(g.returning({plain, inner}), "Conv Conv Conv If");

  EXPECT_EQ(after.values[operands[1]].data.bytes().view.data(), g[operands[1]].data.bytes().view.data());
}

TEST(FoldAffine, MakesAGemmOfAMatMulWithABiasAndDoesNotCopyItsWeight) {
  TestGraph g;
  const ValueId weight = g.random({4, 4});
  const ValueId y = g.op("Add", {g.op("MatMul", {g.input({2, 4}), weight}), g.random({4})});

  const Graph after = expect_absorbed(g.returning({y}), "Gemm");

  EXPECT_EQ(after.values[weight].data.bytes().view.data(), g[weight].data.bytes().view.data());
  expect_absorbed(g.returning({g.batch_norm(g.gemm(g.batch_norm(y), 3))}), "Gemm Gemm");
}

TEST(FoldAffine, KeepsOneAddAfterAMatMulOfHigherRank) {
  TestGraph g;
  const ValueId y = g.op("Add", {g.op("MatMul", {g.input({2, 4, 4}), g.random({4, 4})}), g.random({4})});

  expect_unchanged(g.returning({y}));
  expect_absorbed(g.returning({g.op("Sub", {g.op("Mul", {y, g.random({4})}), g.random({4})})}), "MatMul Add");
  expect_absorbed(g.returning({g.batch_norm(y)}), "MatMul Add BatchNormalization");
}

TEST(FoldAffine, LeavesWhatIsNotAnAffineMapOfEachChannel) {
  const auto check = [](const auto& follower) {
    TestGraph g;
    const ValueId y = g.conv(g.input({1, 4, 4, 4}), {});
    expect_unchanged(g.returning(follower(g, y)));
  };
  check([](TestGraph& g, ValueId y) { return std::vector{y, g.batch_norm(y)}; });
  check([](TestGraph& g, ValueId y) { return std::vector{g.op("Mul", {y, g.random({4})})}; });
  check([](TestGraph& g, ValueId y) { return std::vector{g.op("Add", {y, g.random({1, 1, 1, 1, 1})})}; });
  check([](TestGraph& g, ValueId y) { return std::vector{g.op("Div", {g.random({4, 1, 1}), y})}; });
  check([](TestGraph& g, ValueId y) { return std::vector{g.op("Div", {y, g.constant(Tensor::scalar(0.0F))})}; });
  check([](TestGraph& g, ValueId y) { return std::vector{g.op("Mul", {y, y})}; });
}

TEST(FoldAffine, LeavesAConvWhoseWeightIsComputed) {
  TestGraph g;
  const ValueId x = g.input(kImage);
  expect_unchanged(g.returning({g.batch_norm(g.op("Conv", {x, g.input({4, 4, 1, 1}, "w")}))}));
}

TEST(FoldAffine, KeepsTheLearnedGridOfAFakeQuantizedWeight) {
  TestGraph g;
  const ValueId scale = g.constant(Tensor::scalar(0.05F));
  const ValueId zero = g.constant(Tensor::scalar<int8_t>(0));
  const ValueId codes = g.builder().op("QuantizeLinear", {g.random({4, 4, 1, 1}), scale, zero});
  const ValueId weight = g.builder().op("DequantizeLinear", {codes, scale, zero});
  const ValueId bias = g.builder().op("DequantizeLinear", {g.constant(Tensor::list<int32_t>({300, -2, 1, 0})), scale});
  const ValueId factors = g.constant(Tensor({4, 1, 1}, std::vector<float>{2, -4, 0, 1}));
  const ValueId y = g.op("Mul", {g.op("Conv", {g.input(kImage), weight, bias}), factors});

  const Graph after = expect_absorbed(g.returning({g.op("Add", {y, g.random({4, 1, 1})})}), "DequantizeLinear Conv");

  EXPECT_EQ(*after.constant(after.nodes[0].inputs[1]), Tensor::list<float>({0.1F, 0.2F, 0.05F, 0.05F}));
}

TEST(FoldAffine, LeavesCodesThatCannotChangeSign) {
  TestGraph g;
  const ValueId codes = g.constant(Tensor({1, 1, 1, 1}, std::vector<int8_t>{-128}));
  const ValueId weight = g.builder().op("DequantizeLinear", {codes, g.constant(Tensor::scalar(0.1F))});
  const ValueId y = g.op("Conv", {g.input({1, 1, 2, 2}), weight});

  expect_unchanged(g.returning({g.op("Mul", {y, g.constant(Tensor::scalar(-1.0F))})}));
}

TEST(SimplifyGemms, FoldsAlphaAndBetaAndFlattensTheBias) {
  for (const Shape& bias : {Shape{}, Shape{1, 3}, Shape{3}}) {
    TestGraph g;
    const ValueId y = g.op("Gemm", {g.input({2, 4}), g.random({4, 3}), g.random(bias)},
                           {{"alpha", 2.0F}, {"beta", 0.5F}}, Shape{2, 3});

    const Graph after = expect_absorbed(g.returning({y}), "Gemm");

    EXPECT_TRUE(after.nodes[0].attributes.empty());
    EXPECT_EQ(after.constant(after.nodes[0].inputs[2])->shape(), Shape{3});
  }
}

TEST(SimplifyGemms, LeavesABiasPerRowAndComputedOperands) {
  TestGraph g;
  const ValueId x = g.input({4, 4});
  expect_unchanged(g.returning({g.batch_norm(g.op("Gemm", {x, g.random({4, 4}), g.random({4, 1})})),
                                g.op("Gemm", {x, x, x}, {{"alpha", 2.0F}, {"beta", 0.5F}})}));
}

TEST(FoldPads, AddsToThePaddingOfEveryConv) {
  TestGraph g;
  const ValueId x = g.op("Pad", {g.input(kImage), g.integers({0, 0, 1, 0, 0, 0, 2, 3})}, {}, Shape{1, 4, 9, 9});
  const ValueId valid = g.op("Conv", {x, g.random({4, 4, 1, 1})}, {{"auto_pad", std::string("VALID")}});

  const Graph after = expect_absorbed(g.returning({valid, g.conv(x, {})}), "Conv Conv");

  EXPECT_EQ(after.nodes[1].absorbed.at(0).op, "Pad");
}

TEST(FoldPads, ReadsTheAxes) {
  TestGraph g(18);
  const ValueId x = g.op("Pad", {g.input(kImage), g.integers({1, 2}), kNone, g.integers({-1})}, {}, Shape{1, 4, 6, 9});

  expect_absorbed(g.returning({g.conv(x, {})}), "Conv");
}

TEST(FoldPads, LeavesWhatAConvCannotDo) {
  const auto check = [](const Shape& amounts, float fill, const std::string& mode, const std::string& automatic) {
    TestGraph g;
    const ValueId x =
        g.op("Pad", {g.input(kImage), g.integers(amounts), g.constant(Tensor::scalar(fill))}, {{"mode", mode}});
    expect_unchanged(g.returning({g.op("Conv", {x, g.random({4, 4, 3, 3})}, {{"auto_pad", automatic}})}));
  };
  check({0, 0, 1, 1, 0, 0, 1, 1}, 1, "constant", "NOTSET");
  check({0, 0, 1, 1, 0, 0, 1, 1}, 0, "reflect", "NOTSET");
  check({0, 0, 1, 1, 0, 0, 1, 1}, 0, "constant", "SAME_UPPER");
  check({0, 0, -1, 1, 0, 0, 1, 1}, 0, "constant", "NOTSET");
  check({1, 0, 1, 1, 0, 0, 1, 1}, 0, "constant", "NOTSET");
}

TEST(ReluBeforePool, SwapsThemAfterALayerOnly) {
  TestGraph g;
  const ValueId x = g.input(kImage);
  const ValueId pooled = g.max_pool(g.batch_norm(g.conv(x, {})));
  const ValueId y = g.relu(pooled);

  expect_absorbed(g.returning({y}), "Conv Relu MaxPool");
  expect_absorbed(g.returning({y, pooled}), "Conv MaxPool Relu");
  expect_absorbed(g.returning({g.relu(g.max_pool(x))}), "MaxPool Relu");
}

}  // namespace
}  // namespace bitwright
