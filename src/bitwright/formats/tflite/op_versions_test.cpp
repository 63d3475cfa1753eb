#include "bitwright/formats/tflite/op_versions.h"

#include <gtest/gtest.h>

#include "bitwright/formats/tflite/test_files.h"

namespace bitwright::tflite_format {
namespace {

int version_with(Graph graph, DType activations, DType weights) {
  graph.values[0].dtype = graph.values[2].dtype = activations;
  graph.values[1].set_data(Tensor::zeros(weights, {2, 64}));
  return op_version(graph, graph.nodes[0]);
}

TEST(OpVersion, FollowsTypesAndOptions) {
  Graph graph = dense_layer();
  EXPECT_EQ(version_with(graph, DType::Float32, DType::Float32), 1);
  EXPECT_EQ(version_with(graph, DType::Float32, DType::Int8), 3);
  EXPECT_EQ(version_with(graph, DType::Int8, DType::Int8), 4);
  EXPECT_EQ(version_with(graph, DType::Int8, DType::Int4), 10);
  graph.nodes[0].set("asymmetric_quantize_inputs", int64_t{1});
  EXPECT_EQ(version_with(graph, DType::Float32, DType::Int8), 9);
}

TEST(OpVersion, IsTheFilesUntilAnEditChangesTheNeed) {
  Graph graph = graph_of(edited_file(
      dense_layer(), [](Record& model) { list_in(model, "operator_codes")[0].set("version", int64_t{3}); }));
  EXPECT_EQ(version_with(graph, DType::Float32, DType::Float32), 3);
  EXPECT_EQ(version_with(graph, DType::UInt8, DType::UInt8), 1);
  graph.nodes[0].set("keep_num_dims", int64_t{1});
  EXPECT_EQ(version_with(graph, DType::Float32, DType::Float32), 5);
}

}  // namespace
}  // namespace bitwright::tflite_format
