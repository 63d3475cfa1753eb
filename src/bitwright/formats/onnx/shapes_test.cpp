#include "bitwright/formats/onnx/shapes.h"

#include "bitwright/formats/onnx/test_models.h"
#include "bitwright/ir/test_graph.h"

namespace bitwright::onnx_format {
namespace {

std::string type_of(const Graph& graph, ValueId id) {
  const Value& value = graph.values.at(id);
  return std::string(to_text(value.dtype)) + (value.shape ? to_text(*value.shape) : "");
}

/// The inferred type of the value called "a".
std::string inferred(const std::string& nodes, int opset = 17, int ir_version = 8, const std::string& functions = "") {
  const Graph graph = infer_shapes(
      graph_from(model_from("g (float[n, 6] x) => (float[n, 6] x) {" + nodes + "}" + functions, opset, ir_version)));
  return type_of(graph, graph.value_named("a"));
}

TEST(InferShapes, FollowsShapeArithmetic) {
  EXPECT_EQ(inferred("t = Transpose (x)  s = Shape (t)  a = Reshape (x, s)"), "float32[6,n]");
}

TEST(InferShapes, InventsNoNames) { EXPECT_EQ(inferred("a = NonZero (x)"), "int64[2,?]"); }

TEST(InferShapes, GoesOnPastUnknownAndMalformedNodes) {
  EXPECT_EQ(inferred("u = own.Strange (x)  v = Relu (u)  w = Conv ()  z = Concat (x)  a = Relu (x)"), "float32[n,6]");
  EXPECT_EQ(inferred("a = own.Strange (x)"), "unknown");
}

TEST(InferShapes, AcceptsNewerModels) {
  EXPECT_EQ(inferred("a = Relu (x)", 99, 99), "unknown");
  EXPECT_EQ(inferred("a = Relu (x)", 17, 99), "float32[n,6]");
}

TEST(InferShapes, EntersFunctions) {
  const std::string head = R"(<domain: "own", opset_import: ["": 17, "own": 2]> F (p) => (q))";
  EXPECT_EQ(inferred("a = own.F (x)", 17, 8, head + "{ q = Transpose (p) }"), "float32[6,n]");
  EXPECT_EQ(inferred("a = own.F (x)", 17, 8, head + "{ q = own.F (p) }"), "unknown");
}

TEST(InferShapes, TellsSiblingBranchesApart) {
  const Graph graph = infer_shapes(graph_from(model_from(R"(
    g (bool c, float[2, 3] x) => (float[?, ?] y) {
      y = If (c) <then_branch = yes () => (float[?, ?] o) { o = Relu (x) },
                  else_branch = no () => (float[?, ?] o) { o = Transpose (x) }>
    })")));
  EXPECT_EQ(type_of(graph, graph.bodies[1].outputs[0]), "float32[2,3]");
  EXPECT_EQ(type_of(graph, graph.bodies[2].outputs[0]), "float32[3,2]");
}

TEST(InferShapes, UsesTheShapesOfLargeWeightsAndAddsNothingToTheFile) {
  TestGraph g;
  const ValueId a = g.builder().op("MatMul", {g.input({1, 64}), g.random({64, 32})});
  const Graph graph = infer_shapes(g.returning({g.builder().op("Relu", {a})}));
  EXPECT_EQ(type_of(graph, a), "float32[1,32]");
  EXPECT_EQ(written(graph).graph().value_info_size(), 0);
}

}  // namespace
}  // namespace bitwright::onnx_format
