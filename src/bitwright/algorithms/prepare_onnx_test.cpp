#include "bitwright/algorithms/prepare_onnx.h"

#include <gmock/gmock.h>

#include "bitwright/algorithms/interface.h"
#include "bitwright/algorithms/test_outputs.h"
#include "bitwright/formats/onnx/file.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/text_form.h"

namespace bitwright {
namespace {

using testing::HasSubstr;
using testing::Not;

Graph prepared(const Graph& graph) {
  std::vector<std::string> notes;
  return prepare_onnx(graph, 13, notes, Workers());
}

TEST(PrepareOnnx, RaisesOldOpsetsAndSaysSo) {
  for (const int64_t opset : {9, 11, 13}) {
    TestGraph g(opset);
    const ValueId y = g.batch_norm(g.conv(g.input({1, 8, 4, 4}), {.channels = 8, .groups = 8}));
    const Graph before = g.returning({g.op("Softmax", {g.op("Clip", {y})})});
    std::vector<std::string> notes;

    const Graph after = prepare_onnx(before, 13, notes, Workers());

    EXPECT_EQ(after.opsets.at(""), 13);
    EXPECT_EQ(notes.size(), opset < 13 ? 1 : 0);
    EXPECT_THAT(ops_text(after), Not(HasSubstr("BatchNormalization")));
    expect_same_outputs(before, after, noise_for(before));
  }
}

TEST(PrepareOnnx, ResolvesWeightsBehindConstantIdentityAndCast) {
  TestGraph g;
  Builder& b = g.builder();
  const auto stored_as_half = [&](const Shape& shape) {
    const ValueId half = b.op("Constant", {}, {{"value", random_tensor(shape, 1).cast(DType::Float16)}});
    return b.op("Cast", {b.op("Identity", {half})}, {{"to", int64_t{onnx_format::onnx_type(DType::Float32)}}});
  };
  const ValueId weight = b.op("Transpose", {stored_as_half({1, 1, 4, 4})});
  const Graph before = g.returning({g.batch_norm(g.op("Conv", {g.input({1, 4, 3, 3}), weight, stored_as_half({4})}))});

  const Graph after = prepared(before);

  EXPECT_EQ(ops_text(after), "Conv");
  expect_same_outputs(before, after, noise_for(before));
}

TEST(PrepareOnnx, AsksTheRuntimeForTypesAfterItsOwnOps) {
  TestGraph g;
  Builder& b = g.builder();
  b.graph().opsets.insert({{"com.microsoft", 1}, {"acme", 1}});
  const ValueId gelu = b.op("Gelu", {g.input({2, 4})});
  b.graph().nodes.back().domain = "com.microsoft";
  const ValueId sum = b.op("Add", {b.op("MatMul", {gelu, g.random({4, 3})}), g.random({3})});
  const ValueId unknown = b.op("Decode", {sum});
  b.graph().nodes.back().domain = "acme";

  const Graph after = prepared(g.returning({unknown}));

  EXPECT_EQ(ops_text(after), "Gelu Gemm Decode");
  EXPECT_EQ(after.values[gelu].dtype, DType::Float32);
  EXPECT_EQ(after.values[sum].static_shape(), (Shape{2, 3}));
  EXPECT_EQ(after.values[unknown].dtype, DType::Unknown);
}

TEST(PrepareOnnx, FoldsShapeArithmeticOnceTheInputIsFixed) {
  TestGraph g;
  const ValueId x = g.input({-1, 4});
  const ValueId y = g.op("Reshape", {g.relu(x), g.builder().op("Shape", {x})});

  const Graph after = prepared(with_input_shapes(g.returning({y}), {"x=3x4"}));

  EXPECT_EQ(ops_text(after), "Relu Reshape");
  EXPECT_EQ(after.values[y].static_shape(), (Shape{3, 4}));
}

/// Noise, in the shapes that models with open sizes need.
std::vector<Tensor> inputs_for(const Path& file, const Graph& graph) {
  if (file.stem() == "silero_vad") {
    return {random_tensor({1, 576}, 1, 0.1F), random_tensor({2, 1, 128}, 2, 0.1F), Tensor::scalar<int64_t>(16000)};
  }
  if (file.stem() == "yunet_n_dynamic") return {random_tensor({2, 3, 64, 96}, 1, 50, 128)};
  return noise_for(graph);
}

TEST(PrepareOnnx, KeepsTheOutputsOfRealModels) {
  const char* data = std::getenv("BITWRIGHT_DATA");
  if (data == nullptr) GTEST_SKIP() << "BITWRIGHT_DATA is not set";
  int count = 0;
  for (const Path& file : std::filesystem::recursive_directory_iterator(Path(data) / "models")) {
    if (file.extension() != ".onnx") continue;
    SCOPED_TRACE(file);
    ++count;
    const Graph before = onnx_format::read(file).graph;

    const Graph after = prepared(before);

    const bool half = before.values[before.feeds()[0]].dtype == DType::Float16;
    expect_same_outputs(before, after, inputs_for(file, before), half ? 1e-2F : 1e-4F);
    for (const Node& node : after.nodes) {
      EXPECT_THAT(node.op, Not(testing::AnyOf("Constant", "Dropout")));
      EXPECT_NE(after.values[node.outputs[0]].dtype, DType::Unknown) << after.label(node).name;
      EXPECT_TRUE(!node.is("Conv") || after.constant(node.inputs[1]) != nullptr) << after.label(node).name;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace bitwright
