// Tests of formats/onnx/rewrites.h, here because they need the runtime.
#include "bitwright/algorithms/test_outputs.h"
#include "bitwright/formats/onnx/rewrites.h"
#include "bitwright/ir/text_form.h"

namespace bitwright {
namespace {

using onnx_format::normalise;

Graph expect_normalised(const Graph& before, const std::string& ops, float tolerance = 0) {
  Graph after = normalise(before);
  EXPECT_EQ(ops_text(after), ops);
  expect_same_outputs(before, after, noise_for(before), tolerance);
  return after;
}

TEST(Normalise, LiftsConstantNodesAndListedConstants) {
  TestGraph g;
  const ValueId x = g.input({2});
  const ValueId listed = g.random({2});
  g.builder().graph().main().inputs.push_back(listed);
  const ValueId a = g.builder().op("Constant", {}, {{"value", random_tensor({2}, 1)}});
  const ValueId b = g.builder().op("Constant", {}, {{"value_float", 2.0F}});
  const ValueId c = g.builder().op("Constant", {}, {{"value_ints", Shape{1, 2}}});
  const ValueId y = g.op("Reshape", {g.op("Sum", {x, a, b, listed}), c}, {}, Shape{1, 2});

  const Graph after = expect_normalised(g.returning({y, a}), "Sum Reshape");

  EXPECT_EQ(after.main().inputs, std::vector{x});
}

TEST(Normalise, LeavesAConstantOfStrings) {
  TestGraph g;
  const Graph before = g.returning({g.builder().op("Constant", {}, {{"value_string", std::string("a")}})});

  EXPECT_EQ(ops_text(normalise(before)), "Constant");
}

TEST(Normalise, DropsIdentityAndDropoutAndKeepsOutputNames) {
  TestGraph g;
  const ValueId y = g.relu(g.op("Identity", {g.op("Dropout", {g.input({8})})}));

  expect_normalised(g.returning({g.op("Neg", {y}), g.op("Identity", {g.op("Identity", {y})})}), "Relu Neg");
}

TEST(Normalise, KeepsTheIdentitiesThatOutputsNeed) {
  TestGraph g;
  const ValueId x = g.input({8});
  const ValueId y = g.relu(x);
  const ValueId branch = in_branches(g, [&] { return g.op("Identity", {y}); });

  expect_normalised(g.returning({branch, g.op("Identity", {y}), g.op("Identity", {y}), g.op("Dropout", {x})}),
                    "Relu Identity Identity If Identity Identity");
}

TEST(Normalise, KeepsADropoutThatTrainsOrWhoseMaskIsRead) {
  TestGraph g;
  const ValueId x = g.input({8});
  const ValueId training = g.op("Dropout", {x, kNone, g.constant(Tensor::scalar(1).cast(DType::Bool))});
  const ValueId masked = g.op("Dropout", {x});
  const ValueId mask = g.builder().add(Value{.name = "mask"});
  g.builder().graph().nodes.back().outputs.push_back(mask);
  const Graph before = g.returning({training, masked, mask});

  EXPECT_EQ(to_text(normalise(before)), to_text(before));
}

TEST(Normalise, ComputesInFloat32BetweenCasts) {
  TestGraph g;
  Builder& b = g.builder();
  const ValueId x = b.input("x", DType::Float16, to_dims({2, 4}));
  const ValueId weight = g.constant(random_tensor({4, 4}, 1).cast(DType::Float16));
  const ValueId y = b.op("MatMul", {x, weight});
  const ValueId ones =
      b.op("ConstantOfShape", {g.integers({4})}, {{"value", Tensor::list<float>({1}).cast(DType::Float16)}});
  const ValueId z = in_branches(g, [&] { return b.op("Add", {y, ones}); });

  const Graph after = expect_normalised(g.returning({y, z}), "Cast MatMul ConstantOfShape Add Add If Cast Cast", 2e-3F);

  EXPECT_EQ(after.values[weight].data.dtype(), DType::Float32);
}

TEST(Normalise, GivesAnUnknownOpTheHalvesThatItHad) {
  TestGraph g;
  Builder& b = g.builder();
  b.graph().opsets["acme"] = 1;
  const ValueId before = b.op("Relu", {b.input("x", DType::Float16, to_dims({4}))});
  const ValueId decoded = b.op("Decode", {before});
  b.graph().nodes.back().domain = "acme";
  const ValueId y = b.op("Neg", {decoded});

  EXPECT_EQ(ops_text(normalise(g.returning({y}))), "Relu Decode Neg") << "the type of its output is not known";
  g[decoded].dtype = DType::Float16;
  const Graph after = normalise(g.returning({y}));
  EXPECT_EQ(ops_text(after), "Cast Relu Cast Decode Cast Neg Cast");
  EXPECT_EQ(after.values[before].dtype, DType::Float16);
}

}  // namespace
}  // namespace bitwright
