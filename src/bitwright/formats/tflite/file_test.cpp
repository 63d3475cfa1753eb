#include <gmock/gmock.h>

#include <cstring>
#include <set>

#include "bitwright/formats/tflite/appended_zip.h"
#include "bitwright/formats/tflite/op_options.h"
#include "bitwright/formats/tflite/op_versions.h"
#include "bitwright/formats/tflite/test_files.h"

namespace bitwright::tflite_format {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using namespace std::string_literals;

Graph one_op(const std::string& op, Attributes attributes = {}) {
  TestGraph g;
  return g.returning({g.op(op, {g.input({2})}, std::move(attributes))});
}

Attribute unusual_value(const FieldType& field) {
  if (field.name.find("subgraph") != std::string::npos || field.name == "called_computations") return Bodies{{1}};
  if (field.is_bytes() || field.kind == Kind::Text) return "\1\0\1"s;
  if (field.kind == Kind::Float) return field.list ? Attribute(Floats{0.1F, 2}) : Attribute(0.1F);
  return field.list ? Attribute(Integers{3, 1}) : Attribute(1 - field.default_integer);
}

TEST(TfLiteFile, KeepsEveryOpAndEveryOption) {
  for (const Dialect dialect : {Dialect::TfLite, Dialect::Circle}) {
    const Schema& schema = schema_of(dialect);
    std::set<std::string> reached;
    for (const auto& [op, number] : schema.ops().numbers) {
      if (op == "CUSTOM") continue;
      Attributes attributes;
      if (const std::string table = option_table_of(op); !table.empty()) {
        reached.insert(table);
        for (const FieldType& field : schema.tables.at(table).fields) {
          attributes.emplace_back(field.name, unusual_value(field));
        }
      }
      Graph graph = one_op(op, attributes);
      graph.bodies.emplace_back();
      const Node node = reread(graph, dialect).nodes.at(0);
      EXPECT_EQ(node.op, op);
      EXPECT_TRUE(node.attributes == attributes) << op;
    }
    for (const auto& [name, table] : schema.tables) {
      if (name.ends_with("Options") && !table.fields.empty()) {
        EXPECT_TRUE(reached.contains(name)) << name;
      }
    }
  }
}

TEST(TfLiteFile, FillsInDefaultsAndWritesAddedAttributes) {
  Graph graph = reread(one_op("CONV_2D"));
  EXPECT_EQ(graph.nodes[0].get<int64_t>("dilation_w_factor"), 1);
  graph.nodes[0].set("stride_w", int64_t{2});
  EXPECT_EQ(reread(graph).nodes[0].get<int64_t>("stride_w"), 2);
}

TEST(TfLiteFile, KeepsCustomOpsAndBuffersAfterTheFlatbuffer) {
  Graph graph = dense_layer();
  graph.nodes[0].op = "Mine";
  graph.nodes[0].domain = "custom";
  graph.nodes[0].set("custom_options", "a\0b"s);
  for (const size_t limit : {kInlineLimit, size_t{0}}) {
    const Bytes file = file_of(graph, Dialect::TfLite, limit);
    Record model = tables_of(file);
    EXPECT_EQ(list_in(model, "buffers").at(1).has("offset"), limit == 0);

    const Graph back = graph_of(file);
    EXPECT_EQ(back.nodes[0].op, "Mine");
    EXPECT_EQ(back.nodes[0].get<std::string>("custom_options"), "a\0b"s);
    EXPECT_TRUE(back.values[1].data == graph.values[1].data);
    EXPECT_EQ(back.values[1].data.bytes().owner, file.owner);
    EXPECT_EQ((back.values[1].data.bytes().view.data() - file.view.data()) % 16, 0);
  }
}

TEST(TfLiteFile, StoresEqualConstantsOnce) {
  TestGraph g;
  const Graph graph = g.returning({g.op("ADD", {g.integers({1, 2}), g.integers({1, 2})})});
  EXPECT_EQ(tables_of(file_of(graph)).get<Records>("buffers").size(), 2);
}

TEST(TfLiteFile, KeepsEmptyAndRepeatedNames) {
  Graph graph = dense_layer();
  graph.values[0].stored_name = "";
  graph.values[2].stored_name = graph.values[1].name;
  const Graph back = reread(reread(graph));
  EXPECT_EQ(back.values[0].stored_name, "");
  EXPECT_EQ(back.values[2].stored_name, back.values[1].name);
  EXPECT_NE(back.values[2].name, back.values[1].name);
}

TEST(TfLiteFile, KeepsTheSizeBehindAnOpenOne) {
  Graph graph = graph_of(edited_file(dense_layer(), [](Record& model) {
    list_in(main_of(model), "tensors")[0].set("shape", Integers{5, 64});
    list_in(main_of(model), "tensors")[0].set("shape_signature", Integers{-1, 64});
  }));
  graph.values[2].shape = to_dims({-1, 2});
  Record model = tables_of(file_of(graph));
  const Records& tensors = list_in(main_of(model), "tensors");
  EXPECT_THAT(sizes_of(graph.values[0].shape.value()), ElementsAre(-1, 64));
  EXPECT_THAT(tensors[0].get<Integers>("shape"), ElementsAre(5, 64));
  EXPECT_THAT(tensors[2].get<Integers>("shape"), ElementsAre(1, 2));
  EXPECT_THAT(tensors[2].get<Integers>("shape_signature"), ElementsAre(-1, 2));
}

TEST(TfLiteFile, PassesStringsThrough) {
  const Graph graph = graph_of(
      edited_file(dense_layer(), [](Record& model) { list_in(main_of(model), "tensors")[1].set("type", int64_t{5}); }));
  Record model = tables_of(file_of(graph));
  EXPECT_EQ(graph.values[1].dtype, DType::Unknown);
  EXPECT_EQ(list_in(main_of(model), "tensors")[1].integer("type"), 5);
  EXPECT_EQ(list_in(model, "buffers").at(1).get<Bytes>("data").view.size(), 512);
}

TEST(TfLiteFile, MarksVariablesAndSeparatesIntermediates) {
  TestGraph g;
  const ValueId x = g.input({2});
  Graph graph = g.returning({g.op("LSTM", {x, g.builder().add_like(x, "_state")}, {{"intermediates", int64_t{1}}})});
  graph.nodes[0].outputs.push_back(Builder(graph).add_like(x, "_gate"));
  Record model = tables_of(file_of(reread(graph)));
  EXPECT_TRUE(list_in(main_of(model), "tensors")[1].has("is_variable"));
  EXPECT_FALSE(list_in(main_of(model), "tensors")[3].has("is_variable"));
  EXPECT_THAT(list_in(main_of(model), "operators")[0].get<Integers>("outputs"), ElementsAre(2));
  EXPECT_THAT(list_in(main_of(model), "operators")[0].get<Integers>("intermediates"), ElementsAre(3));
}

TEST(TfLiteFile, KeepsEncodingsOfEveryGranularity) {
  for (const Granularity& granularity : {Granularity{}, Granularity::per_channel(0), Granularity{{1, 32}}}) {
    Graph graph = dense_layer();
    const size_t count = element_count(granularity.blocks({2, 64}));
    Encoding encoding{Scheme::of(DType::Int4), {0.5F, 0.25F, 1, 2}, Integers(count)};
    encoding.scale.resize(count);
    encoding.scheme.granularity = granularity;
    graph.values[1].set_data(quantize(graph.values[1].data, encoding));
    graph.values[1].encoding = encoding;
    graph.values[0].range = Range{-1, 2};

    const Graph back = reread(reread(graph), Dialect::Circle);
    EXPECT_TRUE(back.values[1].data == graph.values[1].data);
    EXPECT_EQ(back.values[1].encoding.value().scale, encoding.scale);
    EXPECT_EQ(back.values[1].encoding.value().scheme.granularity, granularity);
    EXPECT_EQ(back.values[0].range, graph.values[0].range);
  }
}

TEST(TfLiteFile, PassesTheScalesOfAFloatTensorThrough) {
  Graph graph = dense_layer();
  graph.values[1].encoding = Encoding{Scheme::of(DType::UInt8), {0.5F}, {7}};
  const Value weight = reread(reread(graph)).values[1];
  EXPECT_FALSE(weight.encoding);
  EXPECT_THAT(recorded_encoding(weight, DType::UInt8).value().zero_point, ElementsAre(7));
}

Graph with_signature_and_metadata() {
  return graph_of(edited_file(dense_layer(), [](Record& model) {
    Record signature;
    signature.set_child("outputs", {.fields = {{"name", "y"s}, {"tensor_index", int64_t{2}}}});
    model.set_child("signature_defs", signature);
    Records metadata;
    for (const std::string name : {"min_runtime_version", "OfflineMemoryAllocation", "mine"}) {
      metadata.push_back({.fields = {{"name", name}, {"buffer", std::ssize(list_in(model, "buffers"))}}});
      list_in(model, "buffers").emplace_back().set("data", Bytes::of(name));
    }
    model.set("metadata", metadata);
  }));
}

TEST(TfLiteFile, MovesSignaturesWithTheirTensors) {
  Graph graph = with_signature_and_metadata();
  graph.nodes[0].inputs[1] = Builder(graph).constant("other", graph.values[1].data);
  const Record model = tables_of(file_of(graph));
  EXPECT_TRUE(graph.main().entry);
  EXPECT_EQ(model.child("signature_defs").child("outputs").integer("tensor_index"), 1);
}

TEST(TfLiteFile, DropsOnlyTheMetadataThatAnEditMakesWrong) {
  const auto contents = [](const Graph& graph) {
    Record model = tables_of(file_of(graph));
    std::vector<std::string> texts;
    for (const Record& entry : list_in(model, "metadata")) {
      texts.emplace_back(as_text(list_in(model, "buffers").at(entry.integer("buffer")).get<Bytes>("data")));
    }
    return texts;
  };
  Graph graph = with_signature_and_metadata();
  EXPECT_THAT(contents(graph), ElementsAre("min_runtime_version", "OfflineMemoryAllocation", "mine"));
  graph.values[0].shape = to_dims({2, 64});
  EXPECT_THAT(contents(graph), ElementsAre("min_runtime_version", "mine"));
  graph.values[0].dtype = DType::Int8;
  EXPECT_THAT(contents(graph), ElementsAre("mine"));
}

TEST(TfLiteFile, KeepsTheAppendedArchive) {
  // One empty file called "a": its header, the directory, and the end record.
  const std::string zip = "PK\3\4"s + std::string(22, 0) + "\1\0\0\0a"s + "PK\1\2" + std::string(24, 0) + "\1" +
                          std::string(17, 0) + "a" + "PK\5\6\0\0\0\0\1\0\1\0\57\0\0\0\37\0\0\0\0\0"s;
  const Bytes file = file_of(graph_of(Bytes::of(std::string(as_text(file_of(dense_layer()))) + zip)));
  const std::string_view text = as_text(file);
  uint32_t directory = 0;
  std::memcpy(&directory, &text[text.size() - 6], sizeof directory);
  EXPECT_EQ(text.substr(directory, 4), "PK\1\2");
  EXPECT_EQ(appended_zip(text), zip);
}

TEST(TfLiteFile, ConvertsBetweenTheDialects) {
  const Graph graph = reread(one_op("BATCH_MATMUL", {{"adj_y", int64_t{1}}}));
  const Bytes circle = file_of(graph, Dialect::Circle);
  EXPECT_EQ(dialect_of(circle), Dialect::Circle);
  EXPECT_EQ(tables_of(circle).integer("version"), 0);
  EXPECT_EQ(as_text(file_of(graph_of(circle))), as_text(file_of(graph)));
  EXPECT_EQ(refusal([] { file_of(one_op("RMS_NORM")); }), "node 'rms_norm': TFLite has no op RMS_NORM");
  EXPECT_THAT(refusal([] { file_of(one_op("FULLY_CONNECTED", {{"quant_spec", "x"s}}), Dialect::Circle); }),
              HasSubstr("Circle has no 'quant_spec'"));
}

TEST(TfLiteFile, KeepsRealModels) {
  const char* data = std::getenv("BITWRIGHT_DATA");
  if (data == nullptr) GTEST_SKIP() << "BITWRIGHT_DATA is not set";
  int count = 0;
  for (const Path& path : std::filesystem::recursive_directory_iterator(data)) {
    if (path.extension() != ".tflite" && path.extension() != ".circle") continue;
    SCOPED_TRACE(path);
    const Bytes original = map_file(path);
    const Dialect dialect = dialect_of(original).value();
    const Graph graph = graph_of(original);
    const Bytes written = file_of(graph, dialect);
    const Graph back = graph_of(written);
    EXPECT_TRUE(as_text(file_of(back, dialect)) == as_text(written));
    EXPECT_EQ(appended_zip(as_text(written)), appended_zip(as_text(original)));
    if (dialect == Dialect::TfLite) {
      EXPECT_LE(written.view.size(), original.view.size());
    }
    ASSERT_EQ(back.nodes.size(), graph.nodes.size());
    for (size_t id = 0; id < graph.nodes.size(); ++id) {
      const Node& before = graph.nodes[id];
      const Node& after = back.nodes[id];
      EXPECT_TRUE(after.attributes == before.attributes);
      EXPECT_EQ(op_version(back, after), op_version(graph, before));
      for (size_t slot = 0; slot < before.inputs.size(); ++slot) {
        if (before.inputs[slot] == kNone) continue;
        const Value& was = graph.values[before.inputs[slot]];
        const Value& is = back.values.at(after.input(slot));
        EXPECT_TRUE(is.data == was.data && is.shape == was.shape && is.encoding == was.encoding) << was.name;
      }
    }
    ++count;
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace bitwright::tflite_format
