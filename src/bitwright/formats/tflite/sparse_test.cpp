#include "bitwright/formats/tflite/sparse.h"

#include <gmock/gmock.h>

#include "bitwright/formats/tflite/test_files.h"

namespace bitwright::tflite_format {
namespace {

/// DENSIFY of a [2,4] matrix in blocks of [1,2], with one block in each row, at `columns`.
Graph sparse_graph(const Integers& columns) {
  const auto list = [](const Integers& values) { return Record{"Int32Vector", {{"values", values}}}; };
  const Record dense{.fields = {{"dense_size", int64_t{2}}}};
  Record compressed{.fields = {{"format", int64_t{1}}}};
  compressed.set_child("array_segments", list({0, 1, 2}));
  compressed.set_child("array_indices", list(columns));
  const Record sparsity{.fields = {{"traversal_order", Integers{0, 1, 2}},
                                   {"block_map", Integers{1}},
                                   {"dim_metadata", Records{dense, compressed, dense}}}};
  TestGraph g;
  const ValueId y = g.op("DENSIFY", {g.constant(Tensor::list<float>({1, 2, 3, 4}))}, {}, Shape{2, 4});
  return graph_of(edited_file(g.returning({y}), [&](Record& model) {
    Record& tensor = list_in(main_of(model), "tensors")[0];
    tensor.set("shape", Integers{2, 4});
    tensor.set_child("sparsity", sparsity);
  }));
}

TEST(Densified, ReplacesDensifyByAConstant) {
  const Graph graph = reread(densified(reread(sparse_graph({1, 0}))));
  EXPECT_TRUE(graph.nodes.empty());
  EXPECT_THAT(graph.values[graph.main().outputs[0]].data.to_vector<float>(),
              testing::ElementsAre(0, 0, 1, 2, 3, 4, 0, 0));
}

TEST(Densified, RefusesAnIndexOutsideTheTensor) {
  EXPECT_EQ(refusal([] { densified(sparse_graph({1, 2})); }), "tensor 'c': its sparse layout is damaged");
}

}  // namespace
}  // namespace bitwright::tflite_format
