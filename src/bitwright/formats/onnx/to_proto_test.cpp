// Round trips, and edits between reading and writing.
#include <google/protobuf/util/message_differencer.h>

#include <cstdlib>

#include "bitwright/formats/onnx/test_models.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/ir/text_form.h"

namespace bitwright::onnx_format {
namespace {

template <class Field>
void move_to_raw_data(Field& field, onnx::TensorProto& tensor) {
  if (field.empty()) return;
  tensor.set_raw_data(field.data(), field.size() * sizeof(field[0]));
  field.Clear();
}

/// The writer always uses raw_data.
void use_raw_data(onnx::TensorProto& tensor) {
  move_to_raw_data(*tensor.mutable_float_data(), tensor);
  move_to_raw_data(*tensor.mutable_int64_data(), tensor);
  if (tensor.data_type() == onnx::TensorProto::INT32) move_to_raw_data(*tensor.mutable_int32_data(), tensor);
  if (tensor.data_type() != onnx::TensorProto::FLOAT16 || tensor.has_raw_data()) return;
  std::vector<uint16_t> halves(tensor.int32_data().begin(), tensor.int32_data().end());
  tensor.clear_int32_data();
  tensor.set_raw_data(halves.data(), halves.size() * 2);
}

void use_raw_data(onnx::GraphProto& graph) {
  for (auto& tensor : *graph.mutable_initializer()) use_raw_data(tensor);
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) use_raw_data(*attribute.mutable_t());
      if (attribute.has_g()) use_raw_data(*attribute.mutable_g());
    }
  }
}

void expect_same(onnx::ModelProto expected, const onnx::ModelProto& actual) {
  use_raw_data(*expected.mutable_graph());
  std::string differences;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.set_message_field_comparison(google::protobuf::util::MessageDifferencer::EQUIVALENT);
    differencer.TreatAsMap(onnx::GraphProto::descriptor()->FindFieldByName("value_info"),
                           onnx::ValueInfoProto::descriptor()->FindFieldByName("name"));
    differencer.set_report_moves(false);
    differencer.ReportDifferencesToString(&differences);
    differencer.Compare(expected, actual);
  }
  EXPECT_EQ(differences.substr(0, 1000), "");
}

void expect_round_trip(const onnx::ModelProto& model) { expect_same(model, written(graph_from(model))); }

template <class Message>
void annotate(Message& message) {
  message.set_doc_string("about it");
  auto& entry = *message.add_metadata_props();
  entry.set_key("key");
  entry.set_value("value");
}

TEST(OnnxRoundTrip, KeepsMetadataAtEveryLevel) {
  auto model = model_from(R"(
    g (float[batch, 2] x, float[2] w) => (float[batch, ?] y) <float[2] z = {3, 4}, float[2] w = {1, 2}, float[batch, 2] a> {
      a = own.Strange <gain = 0.5, mode = "x", sizes = [1, 2], reals = [1.5], words = ["a"], t = float[1] {7}> (x, , w)
      y = own.Twice (a, z)
    }
    <domain: "own", opset_import: ["": 17]> Twice (p, q) => (r) { r = Add (p, q) })");
  auto& graph = *model.mutable_graph();
  annotate(model);
  annotate(graph);
  annotate(*graph.mutable_node(0));
  annotate(*graph.mutable_input(0));
  annotate(*graph.mutable_output(0));
  annotate(*graph.mutable_value_info(0));
  annotate(*graph.mutable_initializer(0));
  annotate(*graph.mutable_node(0)->mutable_attribute(5)->mutable_t());
  graph.mutable_node(0)->set_name("first");
  graph.mutable_node(0)->mutable_attribute(0)->set_doc_string("how much");
  auto& type = *graph.mutable_input(0)->mutable_type();
  type.set_denotation("IMAGE");
  type.mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_denotation("DATA_BATCH");
  graph.mutable_output(0)->mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(1)->set_dim_value(-1);
  graph.add_quantization_annotation()->set_tensor_name("a");
  model.add_training_info()->mutable_algorithm()->set_name("step");
  model.mutable_unknown_fields()->AddVarint(999, 1);
  expect_round_trip(model);
}

TEST(OnnxRoundTrip, KeepsWhatHasNoDType) {
  auto model = model_from(R"(
    g (seq(float[n]) s, map(int64, float) m, optional(float[1]) o, string[1] words) => (string[n] y)
        <string[1] words = {"a"}> {
      y = own.Strange <t = string[1] {"b"}> (s, m, o, words, small, sparse)
    })");
  auto& small = *model.mutable_graph()->add_initializer();
  small.set_name("small");
  small.set_data_type(onnx::TensorProto::FLOAT8E4M3FN);
  small.add_dims(2000);
  small.set_raw_data(std::string(2000, 'x'));
  auto& sparse = *model.mutable_graph()->add_sparse_initializer();
  sparse.add_dims(9);
  sparse.mutable_values()->set_name("sparse");
  sparse.mutable_values()->add_float_data(1);
  auto& attribute = *model.mutable_graph()->mutable_node(0)->add_attribute();
  attribute.set_name("type");
  attribute.set_type(onnx::AttributeProto::TYPE_PROTO);
  *attribute.mutable_tp() = model.graph().input(0).type();

  expect_round_trip(model);
  EXPECT_EQ(graph_from(model).feeds().size(), 3);
}

constexpr const char* kBranches = R"(
  g (bool c, float[2] x) => (float[2] y) {
    y = If (c) <then_branch = yes () => (float[2] o) <float[2] k = {1, 2}> { o = Add (x, k) },
                else_branch = no () => (float[2] o) <float[2] k = {3, 4}> { o = Mul (x, k) }>
  })";

TEST(OnnxRoundTrip, KeepsNamesThatSiblingBranchesShare) {
  const Graph graph = graph_from(model_from(kBranches));
  const Value& first = graph.values[graph.bodies[1].outputs[0]];
  const Value& second = graph.values[graph.bodies[2].outputs[0]];
  EXPECT_NE(first.name, second.name);
  EXPECT_EQ(second.stored_name, "o");
  EXPECT_EQ(graph.nodes[0].inputs[0], graph.value_named("x"));
  expect_round_trip(model_from(kBranches));
}

TEST(OnnxRoundTrip, KeepsRealModels) {
  const char* data = std::getenv("BITWRIGHT_DATA");
  if (data == nullptr) GTEST_SKIP() << "BITWRIGHT_DATA is not set";
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(Path(data) / "models")) {
    if (entry.path().extension() != ".onnx") continue;
    SCOPED_TRACE(entry.path());
    expect_same(model_in(entry.path()), written(read(entry.path()).graph));
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(OnnxWrite, AvoidsAStoredNameThatAnEditMadeVisible) {
  Graph graph = graph_from(model_from(kBranches));
  graph.values[graph.value_named("k")].body = kMainBody;
  const auto model = written(graph);
  EXPECT_NO_THROW(onnx::checker::check_model(model));
  EXPECT_NE(model.graph().node(0).attribute(1).g().initializer(0).name(), "k");
}

TEST(OnnxWrite, CopiesAnOuterValueThatABranchReturns) {
  Graph graph = graph_from(model_from(kBranches));
  graph.nodes[0].remove();
  graph.bodies[1].outputs = {graph.value_named("x")};
  const auto model = written(graph);
  EXPECT_NO_THROW(onnx::checker::check_model(model));
  EXPECT_EQ(model.graph().node(0).attribute(0).g().node(0).op_type(), "Identity");
}

TEST(OnnxWrite, PrefersEditsToWhatTheFileSaid) {
  Graph graph = graph_from(model_from(R"(
    g (float[n, 2] x) => (float[n, 2] y) <float[2] w = {1, 2}, float[n, 2] a, float[n, 2] b> {
      a = Add (x, w)  b = Relu (a)  c = Relu (b)  y = Relu (c)
    })"));
  const auto value = [&](const char* name) -> Value& { return graph.values[graph.value_named(name)]; };
  value("x").shape = to_dims({5});
  value("w").set_data(Tensor::scalar<int8_t>(3));
  value("a").dtype = DType::Int8;
  value("b").dtype = DType::Unknown;
  value("c").dtype = DType::Float32;
  graph.values.push_back({.name = "unused", .dtype = DType::Float32});

  auto expected = model_from(R"(
    g (float[5] x) => (float[n, 2] y) <int8 w = {3}, int8[n, 2] a> {
      a = Add (x, w)  b = Relu (a)  c = Relu (b)  y = Relu (c)
    })");
  expected.mutable_graph()->mutable_initializer(0)->clear_int32_data();
  expected.mutable_graph()->mutable_initializer(0)->set_raw_data("\3");
  expect_same(expected, written(graph));
}

TEST(OnnxWrite, MakesAValidModelOfANewGraph) {
  TestGraph g;
  const ValueId y = g.relu(g.conv(g.input({1, 8, 4, 4}), {}));
  const Graph graph = g.returning({y, g.random({3})});
  const auto model = written(graph);
  EXPECT_NO_THROW(onnx::checker::check_model(model, true));
  EXPECT_EQ(model.graph().value_info_size(), 0);
  EXPECT_EQ(to_text(graph_from(model)), to_text(graph));
  EXPECT_EQ(written(graph).SerializeAsString(), model.SerializeAsString());
}

TEST(OnnxWrite, RaisesTheIrVersionOnlyAsNeeded) {
  Graph graph = graph_from(model_from("g (float[1] x, float[1] w = {1}) => (float[1] y) { y = Add (x, w) }", 9, 3));
  EXPECT_EQ(written(graph).ir_version(), 3);
  graph.main().inputs.pop_back();
  EXPECT_EQ(written(graph).ir_version(), 4);
  graph.opsets[""] = 13;
  EXPECT_EQ(written(graph).ir_version(), 7);
  graph.values[graph.value_named("w")].set_data(Tensor::zeros(DType::Int4, {1}));
  EXPECT_EQ(written(graph).ir_version(), 10);
}

}  // namespace
}  // namespace bitwright::onnx_format
