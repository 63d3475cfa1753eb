#include "bitwright/algorithms/correct_biases.h"

#include <gmock/gmock.h>

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/algorithms/layer_taps.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/tflite/format.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/fit.h"

namespace bitwright {
namespace {

using testing::FloatNear;
using testing::Pointwise;

/// A clamped convolution, one that is added to it and then clamped, and a dense layer.
Graph onnx_network() {
  TestGraph g;
  const ValueId first = g.relu(g.conv(g.input({1, 16, 6, 6}), {.channels = 20}));
  const ValueId sum = g.relu(g.op("Add", {g.conv(first, {.channels = 20}), first}));
  return g.returning({g.gemm(g.flatten(g.max_pool(sum)), 5)});
}

Graph tflite_network() {
  TestGraph g;
  const Attributes relu{{"fused_activation_function", int64_t{1}}};
  const auto conv = [&](ValueId x, int64_t depth, const Attributes& options) {
    return g.op("CONV_2D", {x, g.random({20, 3, 3, depth}, 0.08F), g.random({20}, 0.1F)}, options, Shape{1, 3, 3, 20});
  };
  const ValueId first = conv(g.input({1, 3, 3, 16}), 16, relu);
  const ValueId sum = g.op("ADD", {conv(first, 20, {}), first}, relu);
  return g.returning({g.op("FULLY_CONNECTED", {sum, g.random({5, 180}, 0.2F), g.random({5})}, {}, Shape{1, 5})});
}

struct Case {
  const Format* format;
  Graph (*network)();
  const char* target;
};

class CorrectBiases : public testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    plan = assign(exact, format, load_target(GetParam().target),
                  {.nodes = std::vector<Decision>(exact.nodes.size(), {"int8"}), .full_placement = true});
    Needs needs;
    for (const ValueId id : observed_values(exact, plan)) needs[exact.values[id].name];
    plan = fit(plan, exact, calibrate(format.to_onnx(exact), samples, needs, Workers(1)), {RangeMethod::Kind::MinMax});
    for (const Node& node : exact.nodes) {
      const Traits traits = format.traits(exact, node);
      if (traits.kind == OpKind::Layer) biases.push_back(node.inputs[traits.bias_slot]);
    }
    ASSERT_EQ(biases.size(), 3);
  }

  Graph with_planted_errors() const {
    Graph graph = exact;
    for (const ValueId id : biases) {
      std::vector<float> bias = graph.values[id].data.to_vector<float>();
      for (size_t c = 0; c < bias.size(); ++c) bias[c] += 0.3F * static_cast<float>(c % 4) - 0.5F;
      graph.values[id].data = Tensor::list(bias);
    }
    return graph;
  }

  Graph corrected(const Graph& graph, int threads = 1) const {
    return correct_biases(graph, exact, plan, format, samples, Workers(threads));
  }

  const Format& format = *GetParam().format;
  Graph exact = GetParam().network();
  Shape input = sizes_of(*exact.values[exact.feeds()[0]].shape);
  Samples samples{.count = 45,
                  .read = [this](size_t i) { return Sample{random_tensor(input, 100 + i)}; },
                  .name = [](size_t i) { return std::to_string(i); }};
  Plan plan;
  std::vector<ValueId> biases;
};

TEST_P(CorrectBiases, RemovesAPlantedErrorFromEveryLayer) {
  const Graph result = corrected(with_planted_errors());
  for (const ValueId id : biases) {
    EXPECT_THAT(result.values[id].data.to_vector<float>(),
                Pointwise(FloatNear(0.03F), exact.values[id].data.to_vector<float>()));
  }
}

TEST_P(CorrectBiases, SeesTheRoundingOfActivations) {
  // Every input is then rounded to zero, so the first layer loses all that the samples' mean gave it.
  Encoding& encoding = plan.quantizers[plan.id_at(Port::input(0, 0))].encoding;
  encoding.scale = {100};
  samples.read = [this](size_t) { return Sample{random_tensor(input, 1, 0, 1)}; };
  EXPECT_THAT(corrected(exact).values[biases[0]].data.to_vector<float>(),
              testing::Not(Pointwise(FloatNear(0.5F), exact.values[biases[0]].data.to_vector<float>())));
}

TEST_P(CorrectBiases, GivesTheSameBiasesOnAnyNumberOfThreads) {
  const Graph one = corrected(with_planted_errors(), 1);
  const Graph three = corrected(with_planted_errors(), 3);
  for (const ValueId id : biases) EXPECT_EQ(one.values[id].data, three.values[id].data);
}

TEST_P(CorrectBiases, FindsTheClampBehindALayerAndBehindASum) {
  const std::vector<LayerTap> layers = tap_layers(exact, exact, plan, format).layers;
  ASSERT_EQ(layers.size(), 3);
  EXPECT_EQ(layers[0].clamp.min, 0);
  EXPECT_EQ(layers[0].gate, layers[0].exact);
  EXPECT_EQ(layers[1].clamp.min, 0);
  EXPECT_NE(layers[1].gate, layers[1].exact);
  EXPECT_EQ(layers[2].clamp, Range::unbounded());
}

INSTANTIATE_TEST_SUITE_P(Formats, CorrectBiases,
                         testing::Values(Case{&onnx_format::format(), onnx_network, "onnxruntime-vnni"},
                                         Case{&tflite_format::format(tflite_format::Dialect::TfLite), tflite_network,
                                              "litert"}),
                         [](const auto& info) { return info.param.format->name; });

}  // namespace
}  // namespace bitwright
