#include <gmock/gmock.h>

#include <random>

#include "bitwright/formats/tflite/prepare.h"
#include "bitwright/formats/tflite/test_files.h"

namespace bitwright::tflite_format {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string refusal_after(const std::function<void(Record&)>& edit) {
  return refusal([&] { graph_of(edited_file(dense_layer(), edit)); });
}

std::string refusal_with(const char* list, size_t index, const char* name, const Field& field) {
  return refusal_after([&](Record& model) { list_in(main_of(model), list)[index].set(name, field); });
}

TEST(TfLiteRead, ChecksIndicesAndSizes) {
  EXPECT_EQ(refusal_with("operators", 0, "inputs", Integers{3}), "model: it is damaged: it refers to tensor 3 of 3");
  EXPECT_THAT(refusal_with("operators", 0, "outputs", Integers{1}), HasSubstr("two sources"));
  EXPECT_THAT(refusal_with("operators", 0, "inputs", Integers{2}), HasSubstr("its own output"));
  EXPECT_THAT(refusal_with("operators", 0, "opcode_index", int64_t{1}), HasSubstr("operator code 1 of 1"));
  EXPECT_THAT(refusal_with("tensors", 1, "buffer", int64_t{9}), HasSubstr("buffer 9 of 2"));
  EXPECT_THAT(refusal_with("tensors", 1, "type", int64_t{99}), HasSubstr("number 99"));
  EXPECT_THAT(refusal_with("tensors", 1, "shape", Integers{3, 64}), HasSubstr("needs 768 bytes"));
  EXPECT_THAT(refusal_after([](Record& model) {
                list_in(model, "buffers")[1].fields = {{"offset", int64_t{16}}, {"size", int64_t{-1}}};
              }),
              HasSubstr("cut short"));
}

TEST(TfLiteRead, RefusesScalesThatDoNotFitTheTensor) {
  EXPECT_THAT(refusal_after([](Record& model) {
                Record& input = list_in(main_of(model), "tensors")[0];
                input.set("type", int64_t{9});
                input.set_child("quantization", {.fields = {{"scale", Floats{1, 2, 3}}}});
              }),
              HasSubstr("tensor 'x': it has 3 scales for axis 0"));
}

TEST(TfLiteRead, RefusesSubgraphsThatCallEachOther) {
  Graph graph;
  graph.bodies.resize(2);
  graph.nodes = {{.op = "CALL_ONCE", .attributes = {{"init_subgraph_index", Bodies{{1}}}}},
                 {.op = "CALL_ONCE", .attributes = {{"init_subgraph_index", Bodies{{0}}}}, .body = 1}};
  EXPECT_THAT(refusal([&] { reread(graph); }), HasSubstr("in a circle"));
}

TEST(TfLiteRead, RefusesADequantizeWithoutOutput) {
  Graph graph = dense_layer();
  graph.nodes.push_back({"DEQUANTIZE", {1}, {kNone}});
  EXPECT_THAT(refusal([&] { reread(graph); }), HasSubstr("DEQUANTIZE nodes has no output"));
}

TEST(TfLitePrepare, DropsAnAddWhoseOutputIsOmitted) {
  Graph graph = dense_layer();
  graph.nodes.push_back({"ADD", {0, 0}, {kNone}, {{"fused_activation_function", int64_t{0}}}});
  EXPECT_EQ(prepare(graph).node_count(), 1);
}

TEST(TfLiteRead, RefusesAFileCutAnywhere) {
  const Bytes file = file_of(dense_layer());
  // The last bytes may be padding.
  for (size_t size = 0; size + 16 < file.view.size(); ++size) {
    EXPECT_THAT(refusal([&] { graph_of(file.slice(0, size)); }), StartsWith("model: ")) << size;
  }
}

TEST(TfLiteRead, ReadsOrRefusesMutatedFiles) {
  Graph graph = dense_layer();
  graph.values[1].set_data(Tensor::zeros(DType::Int4, {2, 64}));
  graph.values[1].encoding = Encoding{{.type = DType::Int4, .granularity = {{1, 32}}}, Floats(4, 1), Integers(4)};
  const std::string original(as_text(file_of(graph)));
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<char> bytes(original.begin(), original.end());
    bytes[random() % bytes.size()] = static_cast<char>(random());
    refused += refusal([&] { to_model(graph_of(Bytes::of(bytes)), Dialect::TfLite); }).empty() ? 0 : 1;
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 2900);
}

}  // namespace
}  // namespace bitwright::tflite_format
