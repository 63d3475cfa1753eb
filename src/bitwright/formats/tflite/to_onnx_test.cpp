// The shape of the result. tests/python/test_to_onnx.py compares each rule's numbers with LiteRT's.
#include "bitwright/formats/tflite/to_onnx.h"

#include <gmock/gmock.h>

#include "bitwright/ir/test_graph.h"

namespace bitwright::tflite_format {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> ops(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : graph.nodes) names.push_back(node.op);
  return names;
}

TEST(ToOnnx, PutsNothingBetweenAConvAndItsActivation) {
  TestGraph g;
  const ValueId y =
      g.op("CONV_2D", {g.input({1, 5, 5, 4}), g.random({4, 3, 3, 4})}, {{"fused_activation_function", int64_t{1}}});
  const Graph source = g.returning({y});
  const Graph result = to_onnx(source);

  EXPECT_THAT(ops(result), ElementsAre("Transpose", "Conv", "Relu", "Transpose"));
  EXPECT_THAT(result.nodes.back().outputs, ElementsAre(y));
  EXPECT_EQ(result.values[y].name, source.values[y].name);
}

TEST(ToOnnx, StopsAtAnOpWithoutARule) {
  TestGraph g;
  const ValueId x = g.input({4});
  const ValueId before = g.op("RELU", {x});
  const ValueId after = g.op("ADD", {g.op("UNIQUE", {before}), x});
  const ValueId beside = g.op("TANH", {x});
  const Graph source = g.returning({after, beside});
  const Graph result = to_onnx(source);

  EXPECT_THAT(ops(result), ElementsAre("Relu", "Tanh"));
  EXPECT_THAT(result.main().outputs, ElementsAre(beside, before, x));
  EXPECT_THAT(onnx_obstacle(source, source.nodes[1]), HasSubstr("UNIQUE"));
  EXPECT_EQ(onnx_obstacle(source, source.nodes[2]), "");
}

TEST(ToOnnx, LeavesNothingOfARuleThatGaveUp) {
  TestGraph g;
  const ValueId y =
      g.op("CONV_2D", {g.input({1, 5, 5, 4}), g.random({4, 3, 3, 4})}, {{"fused_activation_function", int64_t{5}}});
  const Graph source = g.returning({y});

  EXPECT_THAT(ops(to_onnx(source)), ElementsAre());
  EXPECT_THAT(onnx_obstacle(source, source.nodes[0]), HasSubstr("fused activation 5"));
}

TEST(ToOnnx, RefusesAConstantThatIsNotAPlainArray) {
  TestGraph g;
  const ValueId sparse = g.random({4});
  g[sparse].data = Tensor::zeros(DType::UInt8, {8});
  const Graph source = g.returning({g.op("ADD", {g.input({4}), sparse})});

  EXPECT_THAT(onnx_obstacle(source, source.nodes[0]), HasSubstr("sparse"));
}

}  // namespace
}  // namespace bitwright::tflite_format
