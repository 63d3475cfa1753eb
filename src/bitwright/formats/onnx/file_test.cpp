#include "bitwright/formats/onnx/test_models.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/ir/text_form.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

namespace fs = std::filesystem;

auto parsing(std::string bytes) {
  return [bytes = std::move(bytes)] { parse(Bytes::of(bytes), "m.onnx"); };
}

auto parsing_nodes(const std::string& nodes) {
  return parsing(model_from("g (float[1] x) => (float[1] y) {" + nodes + "}").SerializeAsString());
}

TEST(OnnxRead, SaysWhatAFileIsInstead) {
  EXPECT_THAT(parsing(""), fails_with("m.onnx: it is empty"));
  EXPECT_THAT(parsing("version https://git-lfs.github.com/spec/v1\n"), fails_with("Git LFS"));
  EXPECT_THAT(parsing("PK\3\4archive/data.pkl"), fails_with("PyTorch"));
  EXPECT_THAT(parsing("<!DOCTYPE html>"), fails_with("not an ONNX model"));
  EXPECT_THAT(parsing("\x08\x07"), fails_with("no graph"));
}

TEST(OnnxRead, RefusesAFileCutAnywhere) {
  TestGraph g;
  const TemporaryFolder folder;
  write(g.returning({g.gemm(g.input({1, 2}), 2)}), folder / "m.onnx");
  const std::string whole = read_text(folder / "m.onnx");
  for (size_t size = 0; size < whole.size(); ++size)
    EXPECT_THAT(parsing(whole.substr(0, size)), fails_with("m.onnx: "));
}

TEST(OnnxRead, RefusesBrokenGraphs) {
  EXPECT_THAT(parsing_nodes("y = Relu (ghost)"), fails_with("m.onnx: node 'y' reads 'ghost'"));
  EXPECT_THAT(parsing_nodes("y = Relu (x)  y = Abs (x)"), fails_with("'y' is defined twice"));
  EXPECT_THAT(parsing_nodes("y = Relu (a)  a = Abs (y)"), fails_with("depends on its own output"));
  EXPECT_THAT(parsing_nodes("a = Relu (x)"), fails_with("nothing produces the output 'y'"));
  EXPECT_THAT(parsing_nodes("y = Constant <value = float[3] w {1, 2}> ()"),
              fails_with("'w': float32 [3] needs 12 bytes"));
}

TEST(OnnxRead, LimitsNesting) {
  const auto nested = [](int depth) {
    auto model = model_from("g (float[1] x) => (float[1] y) { y = Relu (x) }");
    const onnx::GraphProto leaf = model_from("b () => (float[1] y) { y = Relu (x) }").graph();
    onnx::GraphProto* graph = model.mutable_graph();
    for (int level = 0; level < depth; ++level) {
      auto& attribute = *graph->mutable_node(0)->add_attribute();
      attribute.set_name("body");
      attribute.set_type(onnx::AttributeProto::GRAPH);
      graph = &(*attribute.mutable_g() = leaf);
    }
    return parsing(model.SerializeAsString());
  };
  EXPECT_NO_THROW(nested(kMaxNesting)());
  EXPECT_THAT(nested(kMaxNesting + 1), fails_with("limit of 32"));
  EXPECT_THAT(nested(200), fails_with("limit of 32"));
}

TEST(OnnxRead, SortsNodesAndKnowsTheStandardDomainsLongName) {
  auto model = model_from("g (float[1] x) => (float[1] y) { y = ai.onnx.Relu (a)  a = Abs (x) }");
  model.mutable_opset_import(1)->set_domain("ai.onnx");
  const Graph graph = graph_from(model);
  EXPECT_EQ(ops_text(graph), "Abs Relu");
  EXPECT_TRUE(graph.nodes[1].is("Relu"));
  EXPECT_EQ(graph.opsets.at(""), 17);
}

TEST(OnnxRead, ReadsTypedFields) {
  const Graph graph = graph_from(model_from(R"(
    g () => (int8[2] a) <int8[2] a = {-3, 4}, uint16[2] b = {60000, 1}, uint32[2] c = {4000000000, 1},
                         double[2] d = {0.5, 2}, bool[2] e = {1, 0}, float16[2] f = {15360, 49152}> {})"));
  const std::vector<std::vector<double>> expected{{-3, 4}, {60000, 1}, {4e9, 1}, {0.5, 2}, {1, 0}, {1, -2}};
  for (size_t id = 0; id < expected.size(); ++id) EXPECT_EQ(graph.values[id].data.to_vector<double>(), expected[id]);
}

TEST(OnnxRead, KeepsWeightsOfManyPagesAtEveryAlignment) {
  const Tensor weights = random_tensor({600'000}, 1);
  const TemporaryFolder folder;
  for (const char* name : {"a", "ab", "abc", "abcd"}) {
    TestGraph g;
    Graph graph = g.returning({g.constant(weights)});
    graph.main().name = name;
    write(graph, folder / "m.onnx");
    EXPECT_TRUE(read(folder / "m.onnx").graph.values[0].data == weights);
  }
}

class OnnxExternalData : public testing::Test {
 protected:
  OnnxExternalData() {
    TestGraph g;
    const Tensor shared = random_tensor({257}, 1);
    graph = g.returning({g.constant(shared), g.random({300}), g.constant(shared), g.random({20'000}), g.random({255})});
    size = write(graph, path, {"weights"});
  }

  /// Changes the first tensor's entry.
  auto reading_with(int entry, const std::string& value) {
    auto model = model_in(path);
    model.mutable_graph()->mutable_initializer(0)->mutable_external_data(entry)->set_value(value);
    write_text(folder / "edited.onnx", model.SerializeAsString());
    return [this] { read(folder / "edited.onnx"); };
  }

  TemporaryFolder folder;
  Path path = folder / "m.onnx";
  Graph graph;
  uint64_t size;
};

TEST_F(OnnxExternalData, AlignsLargeConstantsAndStoresSharedOnesOnce) {
  const auto model = model_in(path);
  std::vector<std::string> offsets;
  for (const auto& tensor : model.graph().initializer()) {
    offsets.push_back(tensor.has_raw_data() ? "inside" : tensor.external_data(1).value());
  }
  EXPECT_THAT(offsets, testing::ElementsAre("0", "1088", "0", "4096", "inside"));
}

TEST_F(OnnxExternalData, ComesBackEvenAfterItsFileIsReplaced) {
  const StoredModel stored = read(path);
  EXPECT_THAT(stored.files, testing::ElementsAre(path, folder / "weights"));
  EXPECT_EQ(stored.size, size);
  EXPECT_EQ(write(stored.graph, path, {"weights"}), size);
  for (size_t id = 0; id < graph.values.size(); ++id)
    EXPECT_TRUE(stored.graph.values[id].data == graph.values[id].data);
}

TEST_F(OnnxExternalData, HoldsTheConstantsOfBranchesAndConstantNodes) {
  Graph nested = graph_from(model_from(R"(
    g (bool c) => (float[n] y) {
      y = If (c) <then_branch = yes () => (float[n] k) <float[1] k = {1}> {},
                  else_branch = no () => (float[n] o) { o = Constant <value = float[1] {2}> () }>
    })"));
  nested.values[nested.value_named("k")].set_data(random_tensor({256}, 1));
  nested.nodes[0].set("value", random_tensor({256}, 2));
  for (const char* name : {"", "weights"}) {
    write(nested, path, {name});
    const Graph back = read(path).graph;
    EXPECT_TRUE(back.values[back.value_named("k")].data == random_tensor({256}, 1));
    EXPECT_TRUE(back.nodes[0].get<Tensor>("value") == random_tensor({256}, 2));
  }
  EXPECT_EQ(fs::file_size(folder / "weights"), 2048);
}

TEST_F(OnnxExternalData, FollowsLinksAsInAModelCache) {
  const TemporaryFolder snapshot;
  fs::create_symlink(path, snapshot / "model.onnx");
  fs::rename(folder / "weights", folder / "blob");
  fs::create_symlink(folder / "blob", snapshot / "weights");
  EXPECT_TRUE(read(snapshot / "model.onnx").graph.values[1].data == graph.values[1].data);
}

TEST_F(OnnxExternalData, RefusesBadReferences) {
  EXPECT_THAT(reading_with(0, folder / "weights"), fails_with("not inside the model's folder"));
  EXPECT_THAT(reading_with(0, "sub/../../weights"), fails_with("not inside the model's folder"));
  EXPECT_THAT(reading_with(0, "lost"), fails_with("'lost' is missing"));
  EXPECT_THAT(reading_with(1, "84000"), fails_with("pass the end of 'weights'"));
  EXPECT_THAT(reading_with(1, "18446744073709551615"), fails_with("pass the end"));
  EXPECT_THAT(reading_with(1, "-4"), fails_with("no count of bytes"));
  EXPECT_THAT(reading_with(2, "8"), fails_with("needs 1028 bytes"));
  EXPECT_THAT(parsing(read_text(path)), fails_with("pass the model's path"));
}

TEST_F(OnnxExternalData, AFailedWriteLeavesBothFiles) {
  const std::string before = read_text(path) + read_text(folder / "weights");
  graph.values[1].set_data(random_tensor({999}, 5));
  fs::create_directory(folder / "taken");
  EXPECT_THAT([&] { write(graph, path, {"taken"}); }, fails_with("not a regular file"));
  EXPECT_THAT([&] { write(graph, folder / "taken", {"weights"}); }, fails_with("not a regular file"));
  EXPECT_THAT([&] { write(graph, path, {"m.onnx"}); }, fails_with("other than the model's"));
  EXPECT_THAT([&] { write(graph, path, {"sub/weights"}); }, fails_with("without a folder"));
  EXPECT_TRUE(read_text(path) + read_text(folder / "weights") == before);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 3);
}

TEST_F(OnnxExternalData, IsUsedUnaskedPastTwoGigabytes) {
  TestGraph g;
  const Tensor megabyte = Tensor::zeros(DType::UInt8, {1 << 20});
  std::vector<ValueId> outputs(2048);
  for (ValueId& output : outputs) output = g.constant(megabyte);
  write(g.returning(outputs), path);
  EXPECT_THAT(read(path).files, testing::ElementsAre(path, folder / "m.onnx.data"));
}

}  // namespace
}  // namespace bitwright::onnx_format
