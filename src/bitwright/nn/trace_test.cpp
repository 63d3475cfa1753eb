#include <gmock/gmock.h>

#include "bitwright/base/error.h"
#include "bitwright/nn/nn.h"
#include "bitwright/train/step.h"

namespace bitwright::nn {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

Tensor column(std::vector<float> values) { return Tensor::list(std::move(values)).reshaped({2, 1}); }

ModulePtr times(float factor) {
  return std::make_shared<Linear>(1, 1, LinearOptions{.bias = false, .weight_init = init::constant(factor)});
}

ModulePtr chain(const std::vector<ModulePtr>& modules) { return std::make_shared<Sequential>(modules); }

/// Turns its child's Relu into Abs.
class Rewriter : public Cloneable<Rewriter> {
 public:
  explicit Rewriter(ModulePtr inner) : Cloneable("Rewriter") { add_child("", std::move(inner)); }

  Term apply(Trace& outer, Term x) override {
    Traced traced = trace(*child(""), {outer.describe(x)}, outer.options());
    for (Node& node : traced.graph.nodes) {
      if (node.is("Relu")) node.op = "Abs";
    }
    return outer.splice(traced, {x})[0];
  }
};

TEST(Trace, GivesParametersAsInputsByTheirPaths) {
  const ModulePtr model = chain({times(2), std::make_shared<BatchNorm>(1), std::make_shared<Dropout>()});

  const Traced traced = trace(*model, {{"x", DType::Float32, to_dims({2, 1})}});

  std::vector<std::string> names;
  for (const ValueId id : traced.graph.feeds()) names.push_back(traced.graph.values[id].name);
  EXPECT_THAT(names, ElementsAre("x", "0.weight", "1.weight", "1.bias", "1.running_mean", "1.running_var", "seed"));
  EXPECT_EQ(traced.updated.size(), 2);
  EXPECT_EQ(traced.graph.main().outputs.size(), 3);
  EXPECT_EQ(traced.graph.nodes[0].name, "0/Gemm");
}

TEST(Trace, GivesAGraphWithConstantsThatRunsOnAnySize) {
  const ModulePtr model =
      chain({std::make_shared<Conv>(1, 2, ConvOptions{.kernel = {3, 3}, .stride = {2, 2}, .padding = {.same = true}}),
             std::make_shared<BatchNorm>(2), std::make_shared<Dropout>()});
  const Value open{"x", DType::Float32, Dims{{-1, "batch"}, {1}, {-1, "height"}, {-1, "width"}}};
  const Tensor x = init::gauss()({2, 1, 6, 5});

  const training::Step step(trace(*model, {open}, {.training = false, .constants = true}).graph, {});

  model->eval();
  EXPECT_THAT(step.run({x}).outputs[0].to_vector<float>(),
              Pointwise(FloatNear(1e-5F), model->run({x})[0].to_vector<float>()));
}

TEST(Trace, SplicesARewrittenChildWithItsParametersAndUpdates) {
  const ModulePtr norm = std::make_shared<BatchNorm>(1, BatchNormOptions{.momentum = 1});
  Rewriter model(chain({times(2), relu(), norm}));

  model.run({column({-1, 3})});

  EXPECT_EQ(model.named_parameters()[0].first, "0.weight");
  EXPECT_THAT(norm->parameter("running_mean")->values(), ElementsAre(4));
  EXPECT_THAT(norm->parameter("running_var")->values(), ElementsAre(4));
}

TEST(Trace, SplicesAGraphWithBranchesTwice) {
  // sum(x) > 0 ? exp(x) : -x.
  Graph graph;
  graph.bodies.resize(3);
  Builder builder(graph);
  const Term input{&builder, builder.input("x", DType::Float32, to_dims({2, 1}))};
  for (const BodyId body : {1, 2}) {
    builder.enter(body);
    graph.bodies[body] = {.name = "branch", .outputs = {training::op(body == 1 ? "Exp" : "Neg", {input}).id}};
  }
  builder.enter(kMainBody);
  const Term positive = training::op("Greater", {training::sum(input), input.scalar(0)});
  graph.main().outputs = {
      training::op("If", {positive}, {{"then_branch", Bodies{{1}}}, {"else_branch", Bodies{{2}}}}).id};
  graph.nodes.back().name = "choice";
  Lambda twice("Twice", [&](Trace& trace, Term x) { return trace.splice(graph, trace.splice(graph, {x}))[0]; });

  EXPECT_THAT(twice.run({column({-1, 0})})[0].to_vector<float>(), Pointwise(FloatNear(1e-5F), {2.718282F, 1.0F}));
}

TEST(Module, ACloneOfAWrapperTrainsItsOwnChild) {
  const ModulePtr model = std::make_shared<Rewriter>(chain({times(2), relu()}));
  const ModulePtr twin = model->clone();
  Sgd optimizer(twin->parameters(), {.learning_rate = 0.1F});

  // The mean of (|2 x| - 0)^2 is 10, and its slope by the factor is 10.
  EXPECT_FLOAT_EQ(Trainer(twin, mse).step({column({-1, 2})}, {column({0, 0})}, optimizer), 10);

  EXPECT_FLOAT_EQ(twin->parameters()[0]->values()[0], 1);
  EXPECT_FLOAT_EQ(model->parameters()[0]->values()[0], 2);
}

TEST(Module, AnErrorNamesOnlyTheInnermostModule) {
  const ModulePtr model = chain({relu(), chain({times(2)})});

  EXPECT_THAT([&] { model->run({init::gauss()({2, 3})}); },
              ThrowsMessage<Error>(testing::StartsWith("Linear '1.0': it takes 1 feature")));
  EXPECT_THAT([&] { Trainer(model, mse).backward({column({1, 2})}, {}); }, ThrowsMessage<Error>(HasSubstr("1 target")));
}

}  // namespace
}  // namespace bitwright::nn
