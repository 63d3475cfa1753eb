// plan/channel_map.h on the real runtime. It lies here because no lower folder sees both formats.
#include "bitwright/plan/channel_map.h"

#include <gmock/gmock.h>

#include "bitwright/algorithms/prepare_onnx.h"
#include "bitwright/algorithms/test_outputs.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/tflite/format.h"
#include "bitwright/formats/tflite/prepare.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/plan/target.h"

namespace bitwright {
namespace {

using testing::ElementsAre;

const Format& onnx() { return onnx_format::format(); }
const Format& tflite() { return tflite_format::format(tflite_format::Dialect::TfLite); }

Graph runnable(const Graph& graph, const Format& format) { return onnx().lower(format.to_onnx(graph), Target{}); }

/// With the shapes that these inputs give, and with the nodes fixed that clamp at a limit other than zero.
ChannelMap map_of(const Graph& graph, const Format& format, const std::vector<Tensor>& inputs) {
  Graph asking = graph;
  std::vector<ValueId>& wanted = asking.main().outputs = shapes_wanted(graph, format);
  std::erase_if(wanted, [&](ValueId id) { return graph.values[id].body != kMainBody; });
  std::map<ValueId, Shape> shapes;
  if (!wanted.empty()) {
    const std::vector<Tensor> seen = Session(runnable(asking, format), {.optimise = false}).run(inputs);
    for (size_t i = 0; i < wanted.size(); ++i) shapes[wanted[i]] = seen.at(i).shape();
  }
  const auto shape_of = [&](ValueId id) { return shapes.contains(id) ? shapes[id] : graph.values[id].static_shape(); };
  const auto bounded = [](float limit) { return limit != 0 && std::isfinite(limit); };
  std::vector<bool> fixed;
  for (const Node& node : graph.nodes) {
    const Range clamp = format.traits(graph, node).clamp;
    fixed.push_back(bounded(clamp.min) || bounded(clamp.max));
  }
  return map_channels(graph, format, shape_of, fixed);
}

/// Also expects that random factors keep the outputs.
ChannelMap checked_map(const Graph& graph, const Format& format, const std::vector<Tensor>& inputs) {
  const ChannelMap map = map_of(graph, format, inputs);
  Random random(1);
  std::vector<float> factors(map.groups);
  for (float& factor : factors) factor = std::exp2(4 * random.uniform() - 2);
  const Graph after = rescaled(graph, format, map, factors);
  expect_same_outputs(runnable(graph, format), runnable(after, format), inputs, 1e-4F);
  const auto same = [](const Value& a, const Value& b) { return a.data == b.data; };
  EXPECT_EQ(std::ranges::equal(graph.values, after.values, same), map.groups == 0);
  return map;
}

int groups_in(const Graph& graph, const Format& format) { return checked_map(graph, format, noise_for(graph)).groups; }

/// A convolution `y` with 8 channels of 4 by 4, to which a test adds ops. Those have no shapes, so a sample must tell.
class OnnxChannels : public testing::Test {
 protected:
  ValueId op(const std::string& name, std::vector<ValueId> inputs, Attributes attributes = {}) {
    const ValueId result = g.op(name, std::move(inputs), std::move(attributes));
    g[result].shape.reset();
    return result;
  }
  ValueId conv(ValueId from, int64_t depth, int64_t channels) {
    return op("Conv", {from, g.random({channels, depth, 1, 1}), g.random({channels})});
  }
  ValueId scalar(float value) { return g.constant(Tensor::scalar(value)); }
  int groups_returning(std::vector<ValueId> outputs) { return groups_in(g.returning(std::move(outputs)), onnx()); }
  /// When a last convolution reads `value`.
  int groups(ValueId value, int64_t depth = 8) {
    const ValueId last = conv(value, depth, 3);
    return groups_in(prepared(last), onnx());
  }
  /// Without the nodes that earlier expectations left behind.
  Graph prepared(ValueId output) { return tidy(g.returning({output})); }

  TestGraph g;
  ValueId x = g.input({2, 3, 4, 4});
  ValueId y = conv(x, 3, 8);
};

const Attributes kOnChannels{{"axis", int64_t{1}}};

TEST_F(OnnxChannels, PassHomogeneousFunctions) {
  for (const char* name : {"Relu", "LeakyRelu", "Abs", "Neg", "Identity"}) EXPECT_EQ(groups(op(name, {y})), 8) << name;
  EXPECT_EQ(groups(op("Clip", {y, scalar(0)})), 8);
  EXPECT_EQ(groups(op("PRelu", {y, g.random({8, 1, 1})})), 8);
  EXPECT_EQ(groups(op("Mul", {g.random({4, 4}), y})), 8);
  EXPECT_EQ(groups(op("Div", {y, scalar(3)})), 8);
}

TEST_F(OnnxChannels, StopAtOtherFunctions) {
  EXPECT_EQ(groups(op("Mul", {y, op("Sigmoid", {y})})), 0);
  EXPECT_EQ(groups(op("HardSwish", {y})), 0);
  EXPECT_EQ(groups(op("Mul", {y, op("Relu", {op("Add", {y, g.random({8, 1, 1})})})})), 0);
  EXPECT_EQ(groups(op("Mul", {y, y})), 0);
  EXPECT_EQ(groups(op("Div", {scalar(1), op("Add", {op("Abs", {y}), g.random({8, 1, 1}, 0.1F, 2)})})), 0);
  EXPECT_EQ(groups(g.clip(y, 0, 6)), 0);
}

TEST_F(OnnxChannels, StopAtOutputsAndAtOtherBodies) {
  const ValueId last = conv(g.relu(y), 8, 3);
  EXPECT_EQ(groups_returning({last}), 8);
  EXPECT_EQ(groups_returning({last, y}), 0);
  EXPECT_EQ(groups_returning({last, op("Cast", {g.builder().op("Shape", {y})}, {{"to", int64_t{1}}})}), 8);
  EXPECT_EQ(groups_returning({last, in_branches(g, [&] { return conv(y, 8, 2); })}), 0);
}

TEST_F(OnnxChannels, JoinInSums) {
  for (const char* name : {"Add", "Sub", "Max", "Min", "Sum", "Mean"}) {
    EXPECT_EQ(groups(op(name, {y, conv(x, 3, 8)})), 8) << name;
    EXPECT_EQ(groups(op(name, {g.random({8, 1, 4}), y})), 8) << name;
  }
  EXPECT_EQ(groups(op("Add", {y, conv(x, 3, 1)})), 1);
  EXPECT_EQ(groups(op("Max", {y, scalar(0)})), 8);
  EXPECT_EQ(groups(op("Add", {y, scalar(3)})), 0);
  EXPECT_EQ(groups(op("Add", {y, op("Tanh", {conv(x, 3, 8)})})), 0);
}

TEST_F(OnnxChannels, PassTheLargerOperandOfAProduct) {
  const ValueId gate = conv(g.relu(conv(op("GlobalAveragePool", {y}), 8, 2)), 2, 8);
  EXPECT_EQ(groups(op("Mul", {op("Sigmoid", {gate}), y})), 8 + 2);

  const Graph graph = prepared(conv(op("Mul", {gate, y}), 8, 3));
  const ChannelMap map = checked_map(graph, onnx(), noise_for(graph));
  EXPECT_THAT(map.along(y, 1, 8).value(), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_EQ(map.along(y, 2, 4), std::nullopt);
  EXPECT_FALSE(map.labels[gate]);
}

TEST_F(OnnxChannels, PassWhatMixesOnlyOtherAxes) {
  for (const char* name : {"MaxPool", "AveragePool"})
    EXPECT_EQ(groups(op(name, {y}, {{"kernel_shape", Shape{2, 2}}})), 8);
  EXPECT_EQ(groups(op("ReduceMean", {y}, {{"axes", Shape{-1, 2}}})), 8);
  EXPECT_EQ(groups(op("ReduceSum", {y, g.integers({1})}), 1), 0);
  EXPECT_EQ(groups(op("Resize", {y, kNone, g.constant(Tensor::list<float>({1, 1, 2, 2}))}, {{"mode", "linear"}})), 8);
  EXPECT_EQ(groups(op("Resize", {y, kNone, kNone, g.integers({2, 8, 7, 7})})), 8);
  EXPECT_EQ(groups(op("Resize", {y, kNone, kNone, g.integers({2, 4, 4, 4})}), 4), 0);
}

TEST_F(OnnxChannels, PassPads) {
  const auto around = [&] { return g.integers({0, 0, 1, 1, 0, 0, 1, 1}); };
  for (const char* mode : {"constant", "reflect", "edge"})
    EXPECT_EQ(groups(op("Pad", {y, around()}, {{"mode", mode}})), 8);
  EXPECT_EQ(groups(op("Pad", {y, around(), scalar(1)})), 0);
  const ValueId wider = op("Pad", {y, g.integers({0, 1, 0, 0, 0, 3, 0, 0})});
  EXPECT_EQ(groups(op("Add", {wider, conv(x, 3, 12)}), 12), 12);
}

TEST_F(OnnxChannels, FollowMoves) {
  EXPECT_EQ(groups(op("Concat", {conv(x, 3, 2), x, y}, kOnChannels), 13), 10);
  EXPECT_EQ(groups(op("Concat", {y, y}, {{"axis", int64_t{-1}}})), 8);
  EXPECT_EQ(groups(op("Concat", {y, conv(x, 3, 8)}, {{"axis", int64_t{-1}}})), 0);
  EXPECT_EQ(groups(op("Slice", {y, g.integers({-2}), g.integers({-99}), g.integers({1}), g.integers({-3})}), 3), 8);
  EXPECT_EQ(groups(op("Gather", {y, g.integers({5, -1, 5})}, kOnChannels), 3), 8);
  EXPECT_EQ(groups(op("Transpose", {y}, {{"perm", Shape{0, 2, 1, 3}}}), 4), 0);
  EXPECT_EQ(groups(op("SpaceToDepth", {y}, {{"blocksize", int64_t{2}}}), 32), 8);
  for (const char* mode : {"DCR", "CRD"}) {
    const ValueId spread = op("DepthToSpace", {y}, {{"blocksize", int64_t{2}}, {"mode", mode}});
    EXPECT_EQ(groups(spread, 2), 0);
    EXPECT_EQ(groups(op("SpaceToDepth", {spread}, {{"blocksize", int64_t{2}}})), 8);
  }
}

TEST_F(OnnxChannels, FollowAShuffleAndFreezeOnlyThePartThatMust) {
  const ValueId pairs = op("Transpose", {op("Reshape", {y, g.integers({8, 2, 16})})}, {{"perm", Shape{1, 0, 2}}});
  const ValueId halves = op("Reshape", {pairs, g.integers({2, -1, 4, 4, 4})});
  const auto half = [&](int64_t index) { return op("Gather", {halves, g.constant(Tensor::scalar(index))}); };
  const Graph graph = prepared(conv(op("Concat", {op("Tanh", {half(0)}), half(1)}, kOnChannels), 8, 3));

  const ChannelMap map = checked_map(graph, onnx(), noise_for(graph));

  EXPECT_THAT(map.along(y, 1, 8).value(), ElementsAre(kNone, 0, kNone, 1, kNone, 2, kNone, 3));
  const Node& last = graph.nodes.back();
  EXPECT_THAT(map.of_inputs(last, onnx().traits(graph, last)), ElementsAre(kNone, kNone, kNone, kNone, 0, 1, 2, 3));
}

TEST_F(OnnxChannels, FollowASplit) {
  const std::vector parts{op("Relu", {y}), op("Relu", {y})};
  for (Node& node : g.builder().graph().nodes) {
    if (node.is("Relu")) node.remove();
  }
  const ValueId sizes = g.integers({3, 5});
  g.builder().add(Node{"Split", {y, sizes}, parts, kOnChannels});
  EXPECT_EQ(groups(op("Concat", {parts[1], op("Tanh", {parts[0]})}, kOnChannels)), 5);
}

TEST_F(OnnxChannels, StartAndEndAtEveryKindOfLayer) {
  const Attributes halves{{"group", int64_t{2}}};
  EXPECT_EQ(groups(op("Conv", {y, g.random({6, 4, 3, 3})}, halves), 6), 8 + 6);
  EXPECT_EQ(groups(op("Conv", {y, g.random({16, 1, 3, 3})}, {{"group", int64_t{8}}}), 16), 8 + 16);
  EXPECT_EQ(groups(op("ConvTranspose", {y, g.random({8, 5, 2, 2}), g.random({5})}), 5), 8 + 5);
  EXPECT_EQ(groups(op("ConvTranspose", {y, g.random({8, 3, 2, 2}), g.random({6})}, halves), 6), 8 + 6);
  EXPECT_EQ(groups(op("MatMul", {y, g.random({4, 4})})), 0);

  const ValueId dense = op("Gemm", {op("Flatten", {y}), g.random({5, 128}), g.random({5})}, {{"transB", int64_t{1}}});
  const ValueId product = op("MatMul", {op("Unsqueeze", {dense, g.integers({0})}), g.random({5, 6})});
  const ValueId last = op("Gemm", {op("Squeeze", {product}), g.random({6, 2})});
  EXPECT_EQ(groups_in(prepared(last), onnx()), 8 + 5 + 6);
}

/// A convolution `y` of the shape [1,4,4,8], to which a test adds ops.
class TfLiteChannels : public testing::Test {
 protected:
  static Attributes strided(Attributes more = {}) {
    more.insert(more.end(), {{"stride_h", int64_t{1}}, {"stride_w", int64_t{1}}});
    return more;
  }
  ValueId conv(ValueId from, int64_t channels, int64_t activation = 0) {
    Shape shape = g[from].static_shape().value();
    const ValueId weight = g.random({channels, 1, 1, std::exchange(shape[3], channels)});
    return g.op("CONV_2D", {from, weight, g.random({channels})}, strided({{"fused_activation_function", activation}}),
                shape);
  }
  ValueId ints(std::vector<int32_t> values) { return g.constant(Tensor::list(std::move(values))); }
  ValueId pairs(std::vector<int32_t> values) {
    return g.constant(Tensor::list(values).reshaped({std::ssize(values) / 2, 2}));
  }
  int groups_returning(ValueId output) { return groups_in(tidy(g.returning({output})), tflite()); }
  int groups(ValueId value) { return groups_returning(conv(value, 3)); }

  TestGraph g;
  ValueId x = g.input({1, 4, 4, 3});
  ValueId y = conv(x, 8);
};

TEST_F(TfLiteChannels, PassOnlyHomogeneousFunctions) {
  for (const char* name : {"RELU", "LEAKY_RELU", "ABS", "NEG"}) EXPECT_EQ(groups(g.op(name, {y})), 8) << name;
  for (const char* name : {"PRELU", "MUL", "DIV", "ADD", "SUB", "MAXIMUM", "MINIMUM"}) {
    EXPECT_EQ(groups(g.op(name, {y, g.random({8}, 0.2F, 1)})), 8) << name;
  }
  EXPECT_EQ(groups(g.op("ADD_N", {y, conv(x, 8, 1)})), 8);
  EXPECT_EQ(groups(g.op("HARD_SWISH", {y})), 0);
  EXPECT_EQ(groups(g.op("MUL", {y, g.op("LOGISTIC", {y})})), 0);
  EXPECT_EQ(groups(g.op("ADD", {y, y}, {{"fused_activation_function", int64_t{4}}})), 0);
}

TEST_F(TfLiteChannels, PassABoundedClampUnlessItIsFixed) {
  const Graph graph = g.returning({conv(conv(y, 5, 3), 2)});
  const ShapeOf shape_of = [&](ValueId id) { return graph.values[id].static_shape(); };
  EXPECT_EQ(map_channels(graph, tflite(), shape_of, {false, false, false}).groups, 8 + 5);
  EXPECT_EQ(map_channels(graph, tflite(), shape_of, {false, true, false}).groups, 0);
  EXPECT_EQ(map_channels(graph, tflite(), shape_of, {false, false, true}).groups, 8);
}

TEST_F(TfLiteChannels, PassWhatMixesOnlyOtherAxes) {
  for (const char* name : {"AVERAGE_POOL_2D", "MAX_POOL_2D"}) {
    EXPECT_EQ(groups(g.op(name, {y}, strided({{"filter_height", int64_t{3}}, {"filter_width", int64_t{3}}}))), 8);
  }
  const Attributes keep{{"keep_dims", int64_t{1}}};
  EXPECT_EQ(groups(g.op("MEAN", {y, ints({1, 2})}, keep, Shape{1, 1, 1, 8})), 8);
  EXPECT_EQ(groups(g.op("REDUCE_MAX", {y, ints({-1})}, keep, Shape{1, 4, 4, 1})), 0);
  EXPECT_EQ(groups(g.op("RESIZE_BILINEAR", {y, ints({6, 6})}, {}, Shape{1, 6, 6, 8})), 8);
  EXPECT_EQ(groups(g.op("MIRROR_PAD", {y, pairs({0, 0, 1, 1, 1, 1, 0, 0})}, {}, Shape{1, 6, 6, 8})), 8);
  EXPECT_EQ(groups(g.op("PADV2", {y, pairs({0, 0, 1, 1, 1, 1, 0, 0}), g.random({})}, {}, Shape{1, 6, 6, 8})), 0);
  EXPECT_EQ(groups(g.op("PAD", {y, pairs({0, 0, 0, 0, 0, 0, 0, 4})}, {}, Shape{1, 4, 4, 12})), 12);
  const ValueId tiles = g.op("SPACE_TO_BATCH_ND", {y, ints({2, 2}), pairs({0, 0, 0, 0})}, {}, Shape{4, 2, 2, 8});
  EXPECT_EQ(groups(g.op("BATCH_TO_SPACE_ND", {tiles, ints({2, 2}), pairs({0, 0, 0, 0})}, {}, Shape{1, 4, 4, 8})), 8);
}

TEST_F(TfLiteChannels, FollowMoves) {
  const Attributes last{{"axis", int64_t{3}}};
  const Attributes block{{"block_size", int64_t{2}}};
  EXPECT_EQ(groups(g.op("CONCATENATION", {x, y}, last, Shape{1, 4, 4, 11})), 8);
  EXPECT_EQ(groups(g.op("GATHER", {y, ints({6, 1})}, last, Shape{1, 4, 4, 2})), 8);
  EXPECT_EQ(groups(g.op("SLICE", {y, ints({0, 1, 0, 3}), ints({1, 2, -1, -1})}, {}, Shape{1, 2, 4, 5})), 8);
  const ValueId spread = g.op("DEPTH_TO_SPACE", {y}, block, Shape{1, 8, 8, 2});
  EXPECT_EQ(groups(spread), 0);
  EXPECT_EQ(groups(g.op("SPACE_TO_DEPTH", {spread}, block, Shape{1, 4, 4, 8})), 8);

  const ValueId parts = g.op("RESHAPE", {y, ints({1, 4, 4, 2, 4})}, {}, Shape{1, 4, 4, 2, 4});
  const ValueId swapped = g.op("TRANSPOSE", {parts, ints({0, 1, 2, 4, 3})}, {}, Shape{1, 4, 4, 4, 2});
  const Attributes masks{{"begin_mask", int64_t{7}}, {"end_mask", int64_t{15}}, {"shrink_axis_mask", int64_t{16}}};
  const std::vector operands{swapped, ints({0, 0, 0, 2, 1}), ints({0, 0, 0, 0, 2}), ints({1, 1, 1, -1, 1})};
  EXPECT_EQ(groups(g.op("STRIDED_SLICE", operands, masks, Shape{1, 4, 4, 3})), 8);
}

TEST_F(TfLiteChannels, FollowASplit) {
  const std::vector parts{g.op("RELU", {y}, {}, Shape{1, 4, 4, 4}), g.op("RELU", {y}, {}, Shape{1, 4, 4, 4})};
  g.builder().graph().nodes.resize(1);
  const ValueId axis = ints({3});
  g.builder().add(Node{"SPLIT", {axis, y}, parts});
  EXPECT_EQ(groups(g.op("ADD", parts)), 4);
}

TEST_F(TfLiteChannels, StartAndEndAtEveryKindOfLayer) {
  const Attributes twice = strided({{"depth_multiplier", int64_t{2}}});
  EXPECT_EQ(groups(g.op("DEPTHWISE_CONV_2D", {y, g.random({1, 3, 3, 16}), g.random({16})}, twice, Shape{1, 4, 4, 16})),
            24);
  EXPECT_EQ(groups(g.op("CONV_2D", {y, g.random({6, 3, 3, 4}), kNone}, strided(), Shape{1, 4, 4, 6})), 8 + 6);
  const std::vector operands{ints({1, 4, 4, 5}), g.random({5, 3, 3, 8}), y, g.random({5})};
  EXPECT_EQ(groups(g.op("TRANSPOSE_CONV", operands, strided(), Shape{1, 4, 4, 5})), 8 + 5);
  EXPECT_EQ(groups(g.op("BATCH_MATMUL", {y, g.random({8, 7})}, {}, Shape{1, 4, 4, 7})), 8 + 7);
  const ValueId dense = g.op("FULLY_CONNECTED", {y, g.random({5, 128}), g.random({5})}, {}, Shape{1, 5});
  EXPECT_EQ(groups_returning(g.op("FULLY_CONNECTED", {dense, g.random({2, 5}), kNone}, {}, Shape{1, 2})), 8 + 5);
}

/// The share of the layers' output channels that have a group.
double grouped_share(const Graph& graph, const Format& format, const ChannelMap& map) {
  int64_t all = 0;
  int64_t grouped = 0;
  for (const Node& node : graph.nodes) {
    const Traits traits = format.traits(graph, node);
    if (traits.kind != OpKind::Layer) continue;
    all += traits.output_channels;
    const ValueId output = node.outputs[0];
    const auto own = map.along(output, traits.window.channel_axis(map.labels[output].rank()), traits.output_channels);
    grouped += traits.output_channels - std::ranges::count(own.value(), kNone);
  }
  return all == 0 ? 0 : static_cast<double>(grouped) / static_cast<double>(all);
}

/// Noise, in the shapes that models with open sizes need.
std::vector<Tensor> inputs_for(const Path& file, const Graph& graph) {
  if (file.stem() == "silero_vad") {
    return {random_tensor({1, 576}, 1, 0.1F), random_tensor({2, 1, 128}, 2, 0.1F), Tensor::scalar<int64_t>(16000)};
  }
  if (file.stem() == "yunet_n_dynamic") return {random_tensor({2, 3, 64, 96}, 1, 50, 128)};
  return noise_for(graph);
}

TEST(ChannelMap, KeepsTheOutputsOfRealModelsAndReachesMostChannels) {
  const char* data = std::getenv("BITWRIGHT_DATA");
  if (data == nullptr) GTEST_SKIP() << "BITWRIGHT_DATA is not set";
  std::map<std::string, double> shares;
  for (const Path& file : std::filesystem::recursive_directory_iterator(Path(data) / "models")) {
    if (file.extension() != ".onnx" && file.extension() != ".tflite") continue;
    SCOPED_TRACE(file);
    const Format& format = file.extension() == ".onnx" ? onnx() : tflite();
    Graph graph = format.read(file).graph;
    if (std::ranges::any_of(graph.nodes, [&](const Node& node) { return format.is_quantized(graph, node); })) continue;
    std::vector<std::string> notes;
    graph = &format == &onnx() ? prepare_onnx(graph, 13, notes, Workers()) : tflite_format::prepare(graph);
    const std::vector<Tensor> inputs = inputs_for(file, graph);

    ChannelMap map = checked_map(graph, format, inputs);
    // RELU6 hides most of a MobileNet from that check, so it runs again with RELU.
    const auto is_relu6 = [](const Node& node) { return node.get<int64_t>("fused_activation_function") == 3; };
    if (std::ranges::any_of(graph.nodes, is_relu6)) {
      for (Node& node : graph.nodes) {
        if (is_relu6(node)) node.set("fused_activation_function", int64_t{1});
      }
      map = checked_map(graph, format, inputs);
    }
    shares[file.stem()] = grouped_share(graph, format, map);
    RecordProperty(file.stem(), std::to_string(shares[file.stem()]));
  }
  for (const char* name : {"fastestdet", "deeplabv3_257", "resnet8_float", "kws_float", "blazeface_short_range"}) {
    EXPECT_GT(shares[name], 0.9) << name;
  }
  // The 1,000 classes are a quarter of their channels.
  for (const char* name : {"mobilenet_v1_0.25_224_float", "mobilenet_v1_0.25_128_keras_float"}) {
    EXPECT_GT(shares[name], 0.7) << name;
  }
}

}  // namespace
}  // namespace bitwright
