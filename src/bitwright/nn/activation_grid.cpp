#include "bitwright/nn/activation_grid.h"

#include "bitwright/train/ops.h"
#include "bitwright/train/step.h"

namespace bitwright::nn {
namespace {

using training::detach;
using training::op;

/// Turns the two ends of a range into their distances from zero, and back.
Term mirrored(Term range) { return range * range.constant(Tensor::list<float>({-1, 1})); }

Term clamped(Term x, Range clamp) { return op("Clip", {x, x.scalar(clamp.min), x.scalar(clamp.max)}); }

Term width_of(Term range) { return training::sum(mirrored(range)); }

Term is_known(Term range) { return op("Greater", {width_of(range), range.scalar(0)}); }

/// An all-zero range counts as 1 wide.
Term step_of(Term range, const Scheme& scheme) {
  constexpr float kSmallest = 0x1p-60F;
  const Term span = scheme.symmetric ? op("ReduceMax", {mirrored(range)}, {{"keepdims", int64_t{0}}}) : width_of(range);
  const auto steps = static_cast<float>(scheme.highest() - (scheme.symmetric ? 0 : scheme.lowest()));
  return op("Max", {op("Where", {is_known(range), span, range.scalar(1)}) / steps, range.scalar(kSmallest)});
}

}  // namespace

Term observed_range(Term x, Range clamp, const Scheme& scheme, Tracking tracking) {
  const auto [low, high] = training::extremes(x);
  const Term axis = x.integers({0});
  const Term ends = training::concat({op("Unsqueeze", {low, axis}), op("Unsqueeze", {high, axis})});
  const Term range = mirrored(op("Relu", {mirrored(clamped(ends, clamp))}));
  if (tracking != Tracking::Learned) return range;
  // LSQ starts at twice the mean magnitude over the root of the highest code. Signed values have half as many above 0.
  const Term step = step_of(range, scheme);
  const Term highest = op("ReduceMax", {mirrored(range)}) / step;
  const Term first =
      2 * training::mean(op("Abs", {clamped(x, clamp)})) / op("Sqrt", {op("Max", {highest, x.scalar(1)})});
  return range * op("Min", {first / step, x.scalar(1)});
}

Term hull(Term a, Term b) { return mirrored(op("Max", {mirrored(a), mirrored(b)})); }

Term tracked_range(Term stored, Term observed, Tracking tracking, float momentum) {
  if (tracking == Tracking::Maximum) return hull(stored, observed);
  const Term later = tracking == Tracking::Learned ? stored : stored + (observed - stored) * momentum;
  return op("Where", {is_known(stored), later, observed});
}

Term with_learned_factor(Term scale, Term logarithm) {
  if (!logarithm) return detach(scale);
  const Term fixed = detach(logarithm);
  return detach(scale) * op("Exp", {kStepPace * fixed + (logarithm - fixed) / kStepPace});
}

ScaleAndZero scale_and_zero(const ActivationGrid& grid, Term range, Term logarithm) {
  const Scheme& scheme = grid.scheme;
  const Term step = step_of(range, scheme);
  const Term scale = with_learned_factor(step, logarithm);
  if (scheme.symmetric) return {scale, range.scalar(0)};

  const Term below = op("Round", {-op("Gather", {range, range.constant(Tensor::scalar<int64_t>(0))}) / step});
  const Term above = static_cast<float>(scheme.highest() - scheme.lowest()) - below;
  Term limited = scale;
  for (const auto& [bound, steps] : {std::pair{-grid.bounds.min, below}, std::pair{grid.bounds.max, above}}) {
    if (bound > 0 && std::isfinite(bound)) limited = op("Min", {limited, bound / op("Abs", {steps})});
  }
  // A step that is held at its bound must still feel the pull away from it.
  return {limited.id == scale.id ? scale : detach(limited) + (scale - detach(scale)),
          detach(below + static_cast<float>(scheme.lowest()))};
}

Encoding encoding_of(const ActivationGrid& grid, const Parameter& range, const Parameter* logarithm) {
  Graph graph;
  Builder builder(graph);
  const Term stored{&builder, builder.constant("range", range.tensor())};
  const auto [scale, zero] =
      scale_and_zero(grid, stored, logarithm != nullptr ? stored.constant(logarithm->tensor()) : Term{});
  graph.main().outputs = {scale.id, zero.id};
  const std::vector<Tensor> numbers = training::Step(training::with_shapes(graph), {}).run({}).outputs;
  return confined({grid.scheme, numbers[0].to_vector<float>(), numbers[1].to_vector<int64_t>()}, grid.bounds);
}

}  // namespace bitwright::nn
