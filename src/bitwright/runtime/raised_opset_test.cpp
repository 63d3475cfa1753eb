// ONNX Runtime as the judge of raise_opset().
#include <gtest/gtest.h>

#include <cstdlib>

#include "bitwright/formats/onnx/file.h"
#include "bitwright/formats/onnx/opset.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

using Floats = std::vector<float>;

std::vector<Tensor> samples_for(const Graph& graph) {
  std::vector<Tensor> samples;
  for (const ValueId id : graph.feeds()) {
    Shape shape = sizes_of(graph.values[id].shape.value());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] < 0) shape[axis] = axis == 0 ? 1 : 64;
    }
    samples.push_back(random_tensor(shape, id).cast(graph.values[id].dtype));
  }
  return samples;
}

void expect_same_outputs(const Graph& graph, std::initializer_list<int64_t> versions) {
  const std::vector<Tensor> samples = samples_for(graph);
  const std::vector<Tensor> expected = Session(graph, {.optimise = false}).run(samples);
  for (const int64_t version : versions) {
    const auto actual = Session(onnx_format::raise_opset(graph, version), {.optimise = false}).run(samples);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(actual[i].shape(), expected[i].shape()) << "opset " << version;
      const auto a = actual[i].to_vector<float>();
      const auto b = expected[i].to_vector<float>();
      for (size_t k = 0; k < a.size(); ++k) ASSERT_NEAR(a[k], b[k], 1e-4) << "opset " << version;
    }
  }
}

struct Case {
  int64_t opset;
  std::string op;
  Attributes attributes;
  std::vector<Tensor> constants;
  int outputs = 1;
};

std::vector<Case> cases() {
  const auto scales = [](float height, float width) { return Tensor::list(Floats{1, 1, height, width}); };
  const Tensor none = Tensor::list(Floats{});
  const Tensor per_position = random_tensor({4, 5, 6}, 1, 0.1F, 1);
  const Tensor per_group = Tensor::list(Floats{2, 3});
  return {
      {7, "Upsample", {{"scales", Floats{1, 1, 1.7F, 2.5F}}}},
      {9, "Upsample", {{"mode", "linear"}}, {scales(2, 3)}},
      {10, "Resize", {}, {scales(2.5F, 3)}},
      {10, "Resize", {}, {scales(0.6F, 0.7F)}},
      {10, "Resize", {}, {scales(1.7F, 0.7F)}},
      {10, "Resize", {{"mode", "linear"}}, {scales(1.7F, 0.7F)}},
      {11,
       "Resize",
       {{"coordinate_transformation_mode", "tf_half_pixel_for_nn"}, {"nearest_mode", "floor"}},
       {none, none, Tensor::list(Shape{2, 4, 9, 11})}},
      {9, "Softmax"},
      {9, "LogSoftmax", {{"axis", 2}}},
      {11, "Hardmax", {{"axis", -2}}},
      {7, "BatchNormalization", {{"spatial", 0}}, std::vector(4, per_position)},
      {7, "Clip", {{"max", 0.3F}}},
      {7, "Pad", {{"pads", Shape{0, 0, 1, 2, 0, 0, 1, 0}}, {"value", 2.0F}}},
      {7, "Dropout", {{"ratio", 0.2F}}, {}, 2},
      {7, "ImageScaler", {{"scale", 2.0F}, {"bias", Floats{1, 2, 3, 4}}}},
      {7, "Affine", {{"alpha", 2.0F}, {"beta", 1.0F}}},
      {9, "Slice", {{"starts", Shape{1}}, {"ends", Shape{3}}, {"axes", Shape{2}}}},
      {9, "TopK", {{"k", 2}}, {}, 2},
      {9, "Scatter", {}, {Tensor({1, 1, 1, 1}, Shape{1}), Tensor({1, 1, 1, 1}, Floats{9})}},
      {9, "Split", {{"axis", 1}}, {}, 2},
      {9, "Split", {{"axis", 1}, {"split", Shape{1, 3}}}, {}, 2},
      {9, "Unsqueeze", {{"axes", Shape{1}}}},
      {9, "ReduceSum", {{"axes", Shape{1}}}},
      {11, "ReduceMean", {{"axes", Shape{2, 3}}}},
      {10, "RoiAlign", {}, {Tensor({1, 4}, Floats{0.5F, 1, 4, 3}), Tensor::list(Shape{1})}},
      {16, "GridSample", {{"mode", "bicubic"}}, {random_tensor({2, 3, 3, 2}, 1, 0.5F)}},
      {18, "GroupNormalization", {{"num_groups", 2}}, {per_group, per_group}},
  };
}

TEST(RaisedOpset, KeepsWhatEachChangedOpComputes) {
  for (const Case& c : cases()) {
    SCOPED_TRACE(c.op + " of opset " + std::to_string(c.opset));
    TestGraph g(c.opset);
    Node node{.op = c.op, .inputs = {g.input({2, 4, 5, 6})}, .attributes = c.attributes};
    for (const Tensor& constant : c.constants) node.inputs.push_back(g.constant(constant));
    for (int i = 0; i < c.outputs; ++i) node.outputs.push_back(g.builder().add(Value{.name = "y"}));
    g[node.outputs[0]].dtype = DType::Float32;
    g.builder().add(node);
    expect_same_outputs(g.returning({node.outputs[0]}), {11, 13, 21});
  }
}

TEST(RaisedOpset, KeepsWhatRealModelsCompute) {
  const char* data = std::getenv("BITWRIGHT_DATA");
  if (data == nullptr) GTEST_SKIP() << "BITWRIGHT_DATA is not set";
  for (const char* name : {"imagenet/squeezenet_fp16", "detection/ultraface_rfb_320", "dense/espcn_x3",
                           "detection/fastestdet", "detection/yunet_n_dynamic", "recurrent/gtcrn_stream"}) {
    SCOPED_TRACE(name);
    expect_same_outputs(onnx_format::read(Path(data) / "models" / (std::string(name) + ".onnx")).graph, {13, 21});
  }
}

}  // namespace
}  // namespace bitwright
