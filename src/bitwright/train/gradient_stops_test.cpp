#include <gmock/gmock.h>

#include "bitwright/train/test_gradients.h"

namespace bitwright::training {
namespace {

using namespace std::string_literals;

Term truth(Term x) { return x.constant(Tensor::scalar(1.F).cast(DType::Bool)); }

/// The lines about stopped gradients, and the gradient, of `through(x) + 2 * x`.
std::pair<std::vector<std::string>, Tensor> beside_a_shortcut(const std::function<Term(Term)>& through) {
  const auto results = [&](const std::vector<Term>& x) {
    const Term y = through(x[0]);
    y.builder->graph().nodes.back().name = "odd";
    return std::vector{y + x[0] * 2};
  };
  const Trial trial({{parameter({2, 2})}, results}, Told::Sizes);
  const Step step(trial.graph, trial.parameters);
  return {step.stops(), step.run(trial.feeds).gradients[0]};
}

void expect_stop(const std::string& form, const std::function<Term(Term)>& through) {
  const auto [stops, gradient] = beside_a_shortcut(through);
  EXPECT_THAT(stops, testing::ElementsAre("the gradient stops at 'odd', as there is no rule for " + form));
  EXPECT_THAT(gradient.to_vector<float>(), testing::ElementsAre(2, 2, 2, 2));
}

/// A new body, whose inputs and outputs `fill` makes.
Bodies body_of(Term outer, const std::function<std::vector<ValueId>(Builder&)>& fill) {
  Builder& builder = *outer.builder;
  const auto id = static_cast<BodyId>(builder.graph().bodies.size());
  builder.graph().bodies.push_back({.name = "body"});
  builder.enter(id);
  builder.graph().bodies[id].outputs = fill(builder);
  builder.enter(kMainBody);
  return {{id}};
}

TEST(GradientStops, AtAnOpWithoutARule) {
  expect_stop("Det", [](Term x) { return op("Det", {x}); });
}

TEST(GradientStops, AtAFormWithoutARule) {
  expect_stop("Einsum that takes a diagonal", [](Term x) { return op("Einsum", {x}, {{"equation", "ii->i"s}}); });
  expect_stop("Dropout in training mode", [](Term x) { return op("Dropout", {x, {}, truth(x)}); });
  expect_stop("ScatterElements that reduces by mul", [](Term x) {
    return op("ScatterElements", {x, x.constant(Tensor::zeros(DType::Int64, {2, 2})), x}, {{"reduction", "mul"s}});
  });
  expect_stop("Resize that keeps the aspect ratio", [](Term x) {
    return op("Resize", {x, {}, {}, x.integers({1, 3})}, {{"keep_aspect_ratio_policy", "not_larger"s}});
  });
}

TEST(GradientStops, AtAnIfThatReadsAParameterInABranch) {
  expect_stop("If", [](Term x) {
    const Bodies yes = body_of(x, [&](Builder&) { return std::vector{(x * 3).id}; });
    const Bodies no = body_of(x, [&](Builder&) { return std::vector{(-x).id}; });
    return op("If", {op("Greater", {sum(x), x.scalar(0)})}, {{"then_branch", yes}, {"else_branch", no}});
  });
}

TEST(GradientStops, AtALoop) {
  expect_stop("Loop", [](Term x) {
    const Bodies body = body_of(x, [](Builder& builder) {
      builder.input("turn", DType::Int64, Dims{});
      const ValueId go = builder.input("go", DType::Bool, Dims{});
      const ValueId carried = builder.input("carried", DType::Float32, to_dims({2, 2}));
      return std::vector{builder.op("Identity", {go}), builder.op("Tanh", {carried})};
    });
    return op("Loop", {x.constant(Tensor::scalar<int64_t>(3)), truth(x), x}, {{"body", body}});
  });
}

}  // namespace
}  // namespace bitwright::training
