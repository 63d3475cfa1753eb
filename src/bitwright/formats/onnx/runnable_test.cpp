#include "bitwright/formats/onnx/runnable.h"

#include <gtest/gtest.h>

#include "bitwright/formats/onnx/proto.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/ir/text_form.h"

namespace bitwright::onnx_format {
namespace {

ValueId op_in(TestGraph& g, const std::string& domain, const std::string& op, ValueId x) {
  const ValueId y = g.op(op, {x});
  g.builder().graph().nodes.back().domain = domain;
  return y;
}

TEST(RunnablePart, ReturnsWhatLeadsUpToTheNodesThatItDrops) {
  TestGraph g;
  const ValueId x = g.input({4});
  const ValueId before = g.relu(x);
  const ValueId beside = g.op("Neg", {x});
  const ValueId kept = g.op("Abs", {x});
  const Graph graph = g.returning({g.op("Sum", {op_in(g, "acme", "Decode", before), beside, g.input({4}, "z")}), kept});

  const Graph part = runnable_part(graph);

  EXPECT_EQ(ops_text(part), "Relu Neg Abs");
  EXPECT_EQ(part.main().outputs, (std::vector{kept, before, beside}));
  EXPECT_EQ(part.main().inputs, graph.main().inputs);
}

TEST(RunnablePart, LeavesTheRuntimesOwnDomains) {
  TestGraph g;
  const Graph graph = g.returning({op_in(g, "ai.onnx.ml", "Scaler", op_in(g, "com.microsoft", "Gelu", g.input({4})))});

  EXPECT_EQ(to_text(runnable_part(graph)), to_text(graph));
}

TEST(RunnablePart, DropsAWholeIfForOneNodeInIt) {
  TestGraph g;
  Builder& b = g.builder();
  const ValueId outer = g.relu(g.input({4}));
  const ValueId choice = b.input("choice", DType::Bool, Dims{});
  b.graph().bodies.resize(3);
  b.enter(1);
  b.graph().bodies[1].outputs = {op_in(g, "acme", "Decode", g.op("Abs", {outer}))};
  b.enter(2);
  b.graph().bodies[2].outputs = {g.op("Neg", {outer})};
  b.enter(kMainBody);
  const ValueId y = g.op("If", {choice}, {{"then_branch", Bodies{{1}}}, {"else_branch", Bodies{{2}}}});

  const Graph part = runnable_part(g.returning({y}));

  EXPECT_EQ(ops_text(part), "Relu");
  EXPECT_EQ(part.main().outputs, std::vector{outer});
}

TEST(RunnablePart, KeepsLocalFunctionsUnlessTheyCallWhatIsMissing) {
  onnx::ModelProto model;
  const auto define = [&](const char* name, const char* domain, const char* op) {
    onnx::FunctionProto& function = *model.add_functions();
    function.set_domain("local");
    function.set_name(name);
    function.add_node()->set_domain(domain);
    function.mutable_node(0)->set_op_type(op);
  };
  define("Good", "", "Relu");
  define("Outer", "local", "Inner");
  define("Inner", "acme", "Decode");
  TestGraph g;
  Graph graph = g.returning({op_in(g, "local", "Outer", op_in(g, "local", "Good", g.input({4})))});
  graph.extra = model.SerializeAsString();

  EXPECT_EQ(ops_text(runnable_part(graph)), "Good");
}

}  // namespace
}  // namespace bitwright::onnx_format
