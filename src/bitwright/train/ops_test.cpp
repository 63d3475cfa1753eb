#include "bitwright/train/ops.h"

#include <gmock/gmock.h>

#include "bitwright/base/random.h"
#include "bitwright/train/step.h"

namespace bitwright::training {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

/// Runs `formula` on inputs that are all parameters. The loss is the sum of its result.
Step::Result run(const std::vector<Tensor>& inputs, const std::function<Term(std::vector<Term>)>& formula,
                 int threads = 1) {
  Graph graph;
  Builder builder(graph);
  std::vector<Term> terms;
  for (const Tensor& input : inputs)
    terms.push_back({&builder, builder.input("x", input.dtype(), to_dims(input.shape()))});
  graph.main().outputs = {formula(terms).id};
  return Step(graph, graph.main().inputs, threads).run(inputs);
}

Tensor noise(const Shape& shape, uint64_t seed = 0) {
  Random random(seed);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = random.normal();
  return {shape, std::move(values)};
}

Term seed_of(Term x, int64_t seed) { return x.constant(Tensor::scalar(seed)); }

TEST(FakeQuantize, RoundsAsTheFileDoes) {
  const Tensor x = noise({30, 40, 50});
  for (const int axis : {0, 1, 2}) {
    Scheme scheme{.bits = 4, .granularity = Granularity::per_channel(axis)};
    const Encoding encoding = encode(scheme, block_ranges(x, scheme.granularity));
    const Tensor zero = Tensor::list(encoding.zero_point).cast(DType::Float32);
    const auto formula = [&](auto in) { return fake_quantize(in[0], in[1], in[2], {{-8, 7}, axis}); };
    const Step::Result result = run({x, Tensor::list(encoding.scale), zero}, formula);
    EXPECT_TRUE(result.outputs[0].to_vector<float>() == bitwright::fake_quantize(x, encoding).to_vector<float>());
    EXPECT_TRUE(run({x, Tensor::list(encoding.scale), zero}, formula, 3).gradients == result.gradients);
  }
}

TEST(FakeQuantize, PassesTheGradientWhereNothingClampsAndLearnsTheStep) {
  const Step::Result result = run({Tensor::list<float>({-3, -0.1F, 0.6F, 9}), Tensor::scalar(0.5F)},
                                  [](auto in) { return fake_quantize(in[0], in[1], in[0].scalar(2), {{0, 7}}); });
  EXPECT_THAT(result.outputs[0].values<float>(), ElementsAre(-1, 0, 0.5, 2.5));
  EXPECT_THAT(result.gradients[0].values<float>(), ElementsAre(0, 1, 1, 0));
  EXPECT_NEAR(result.gradients[1].values<float>()[0], -2 + 0.2 + (1 - 1.2) + 5, 1e-5);
}

TEST(FakeQuantize, LearnsAStepPerColumn) {
  const Tensor x({2, 2}, std::vector<float>{0.25, 9, 1.5, 1});
  const Step::Result result = run({x, Tensor::list<float>({1, 2}), Tensor::list<float>({0, 0})},
                                  [](auto in) { return fake_quantize(in[0], in[1], in[2], {{-3, 3}, 1}); });
  EXPECT_THAT(result.gradients[1].values<float>(), ElementsAre(-0.25 + 0.5, 3 - 0.5));
}

TEST(FakeQuantize, TakesOverAReluThatNothingElseReads) {
  const Step::Result result = run({Tensor::list<float>({-0.1F, 0.6F})}, [](auto in) {
    return fake_quantize(op("Relu", {in[0]}), in[0].scalar(0.5), in[0].scalar(2), {{0, 7}});
  });
  EXPECT_THAT(result.outputs[0].values<float>(), ElementsAre(0, 0.5));
  EXPECT_THAT(result.gradients[0].values<float>(), ElementsAre(0, 1));
}

TEST(FakeQuantize, WithASeedRoundsHalf) {
  const Step::Result result = run({Tensor::list(std::vector<float>(4000, 0.25))}, [](auto in) {
    return fake_quantize(in[0], in[0].scalar(1), in[0].scalar(0), {{0, 7}}, seed_of(in[0], 5));
  });
  const auto values = result.outputs[0].values<float>();
  EXPECT_NEAR(std::ranges::count(values, 0.0F), 2000, 120);
  EXPECT_EQ(std::ranges::count(values, 0.0F) + std::ranges::count(values, 0.25F), 4000);
}

TEST(Dropout, DropsTheSameElementsBothWaysAndOthersWithAnotherSeed) {
  const Tensor ones = Tensor::list(std::vector<float>(4000, 1));
  const auto with = [&](int64_t seed) {
    return run({ones}, [&](auto in) { return dropout(in[0], 0.75F, seed_of(in[0], seed)); });
  };
  const Step::Result result = with(1);
  EXPECT_NEAR(std::ranges::count(result.outputs[0].values<float>(), 4.0F), 1000, 100);
  EXPECT_TRUE(result.outputs[0] == result.gradients[0]);
  EXPECT_TRUE(result.outputs[0] == with(1).outputs[0]);
  EXPECT_FALSE(result.outputs[0] == with(2).outputs[0]);
}

TEST(BatchNorm, UsesTheBiasedVarianceOfEachChannel) {
  const Tensor x({2, 2}, std::vector<float>{1, 10, 3, 30});
  const Step::Result result = run({x, Tensor::list<float>({1, 2}), Tensor::list<float>({0, 5})}, [](auto in) {
    const Normalised norm = batch_norm(in[0], in[1], in[2], 0);
    return norm.output + norm.mean + norm.variance;
  });
  EXPECT_THAT(result.outputs[0].to_vector<float>(), Pointwise(FloatNear(1e-4), {2.0F, 123.0F, 4.0F, 127.0F}));
}

TEST(Extremes, AndDetachedValuesHaveNoGradient) {
  const Step::Result result = run({Tensor::list<float>({2, -1, 5})}, [](auto in) {
    const auto [low, high] = extremes(in[0]);
    return detach(in[0]) * (high - low);
  });
  EXPECT_THAT(result.outputs[0].values<float>(), ElementsAre(12, -6, 30));
  EXPECT_FALSE(result.gradients[0]);
}

TEST(Step, GivesTheSameConvolutionGradientsOnAnyNumberOfThreads) {
  const std::vector<Tensor> inputs{noise({5, 6, 30, 31}), noise({10, 6, 3, 3}, 1), noise({10}, 2)};
  const auto formula = [](auto in) {
    const Term y = op("Conv", in, {{"auto_pad", "SAME_UPPER"}});
    return y * y;
  };
  EXPECT_TRUE(run(inputs, formula, 1).gradients == run(inputs, formula, 3).gradients);
}

TEST(Step, NamesAWeightThatDoesNotFitItsInput) {
  EXPECT_THAT([] { run({noise({1, 3, 4, 4}), noise({2, 5, 1, 1})}, [](auto in) { return op("Conv", in); }); },
              testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("[2,5,1,1] in 1 group does not fit")));
}

}  // namespace
}  // namespace bitwright::training
