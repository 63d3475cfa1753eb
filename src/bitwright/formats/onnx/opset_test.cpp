// That the outputs stay the same is tested on ONNX Runtime, in runtime/raised_opset_test.cpp.
#include "bitwright/formats/onnx/opset.h"

#include "bitwright/formats/onnx/test_models.h"
#include "bitwright/formats/onnx/training_form.h"
#include "bitwright/ir/text_form.h"

namespace bitwright::onnx_format {
namespace {

Graph graph_with(const std::string& nodes, int opset, const std::string& functions = "") {
  return graph_from(model_from("g (float[n, 4, 5] x) => (float[?, ?, ?] y) {" + nodes + "}" + functions, opset));
}

TEST(RaiseOpset, KeepsNamesMetadataAndUnknownOps) {
  auto model =
      model_from("g (float[n] x) => (float[n] y) { a = Clip <min = 0.0> (x)  y = own.Clip <min = 1.0> (a) }", 9, 3);
  model.set_doc_string("model");
  model.mutable_graph()->mutable_node(0)->set_name("clip");
  model.mutable_graph()->mutable_node(0)->set_doc_string("node");
  Graph graph = graph_from(model);
  graph.nodes[0].absorbed = {{"relu", "Relu"}};

  graph = raise_opset(graph, 13);
  EXPECT_EQ(graph.nodes[0].absorbed.at(0).name, "relu");
  const auto raised = written(graph);
  EXPECT_NO_THROW(onnx::checker::check_model(raised));
  EXPECT_EQ(raised.opset_import(1).version(), 13);
  EXPECT_EQ(raised.doc_string(), "model");
  EXPECT_EQ(raised.graph().node(0).name(), "clip");
  EXPECT_EQ(raised.graph().node(0).doc_string(), "node");
  EXPECT_EQ(raised.graph().node(1).DebugString(), written(graph_from(model)).graph().node(1).DebugString());
}

TEST(RaiseOpset, LeavesANewerModelAlone) {
  const Graph graph = graph_with("y = Softmax (x)", 99);
  EXPECT_EQ(written(raise_opset(graph, 13)).DebugString(), written(graph).DebugString());
}

TEST(RaiseOpset, FlattensForSoftmaxOnlyOverSeveralAxes) {
  EXPECT_EQ(ops_text(raise_opset(graph_with("y = Softmax <axis = 2> (x)", 11), 13)), "Softmax");
  EXPECT_EQ(ops_text(raise_opset(graph_with("y = Softmax (x)", 11), 13)), "Flatten Softmax Shape Reshape");
}

TEST(RaiseOpset, GivesClipBoundsOfItsOwnType) {
  const Graph graph = raise_opset(graph_with("h = Cast <to = 10> (x)  y = Clip <max = 6.0> (h)", 9), 13);
  EXPECT_EQ(graph.nodes[1].inputs[1], kNone);
  EXPECT_EQ(graph.constant(graph.nodes[1].inputs[2])->dtype(), DType::Float16);
}

TEST(RaiseOpset, EntersBranches) {
  const Graph graph = graph_with(R"(
    c = Constant <value = bool {1}> ()
    y = If (c) <then_branch = yes () => (float[?, ?, ?] o) { o = ReduceSum <axes = [1]> (x) },
                else_branch = no () => (float[?, ?, ?] o) { o = Softmax (x) }>)",
                                 11);
  const auto model = written(raise_opset(graph, 21));
  EXPECT_NO_THROW(onnx::checker::check_model(model, true));
  EXPECT_EQ(model.graph().node(1).attribute(0).g().node(0).input_size(), 2);
  EXPECT_EQ(model.graph().node(1).attribute(1).g().node_size(), 4);
}

TEST(RaiseOpset, EntersFunctions) {
  const Graph graph = graph_with("y = own.F <over = [1]> (x)", 17, R"(
    <domain: "own", opset_import: ["": 17]> F <over> (p) => (r) {
      q = ReduceMean <axes: ints = @over> (p)  r = ReduceMax <axes = [2]> (q)
    })");
  const auto model = written(raise_opset(graph, 21));
  EXPECT_NO_THROW(onnx::checker::check_model(model, true));
  EXPECT_EQ(model.functions(0).opset_import(0).version(), 21);
  EXPECT_EQ(model.functions(0).node(0).attribute(0).ref_attr_name(), "over");
}

TEST(RaiseOpset, NamesWhatItCannotConvert) {
  EXPECT_THAT([] { raise_opset(graph_with("y = Crop (x)", 8), 13); }, fails_with("node 'y' (Crop)"));
  EXPECT_THAT([] { raise_opset(graph_with("a, y = Dropout (x)", 9), 13); }, fails_with("its mask is used"));
  EXPECT_THAT([] { raise_opset(graph_with("y = Resize (x)", 10), 13); }, fails_with("an input is missing"));
  EXPECT_THAT([] { raise_opset(graph_with("y = Relu (x)", 6), 13); }, fails_with("has opset 6"));
}

TEST(ForTraining, DropsAnIdentityWhoseOutputIsOmitted) {
  Graph graph = graph_from(model_from("g (float[1] x) => (float[1] y) <float[1] w = {1}> { y = Add(x, w) }"));
  graph.nodes.push_back({"Identity", {graph.value_named("w")}, {kNone}});
  EXPECT_EQ(for_training(graph).node_count(), 1);
}

}  // namespace
}  // namespace bitwright::onnx_format
