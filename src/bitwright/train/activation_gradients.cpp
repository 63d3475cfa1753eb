// Where it can, a rule reads the output, which the next layer keeps anyway, so that the input is freed.
#include <numbers>

#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

/// 1 where the input is above zero, for an op whose lower branch has the sign of `factor` * x.
Term upper_branch(const Backward& n, float factor) { return positive(factor >= 0 ? n.y() : n.x()); }

/// 1 where a hard sigmoid's output is neither 0 nor 1.
Term on_ramp(Term gate) { return positive(gate - gate * gate); }

Gradients relu(const Backward& n) { return {n.dy() * positive(n.y())}; }

Gradients clip(const Backward& n) {
  Gradients gradients{n.dy(), {}, {}};
  Term inside;
  for (const size_t end : {1, 2}) {
    if (!n.x(end)) continue;
    const Term clear = op(end == 1 ? "Greater" : "Less", {n.y(), n.x(end)});
    inside = inside ? op("And", {inside, clear}) : clear;
    gradients[end] = reshape_like(sum(n.dy() * equal(n.y(), n.x(end))), n.x(end));
  }
  if (inside) gradients[0] = n.dy() * to_float(inside);
  return gradients;
}

Gradients leaky_relu(const Backward& n) {
  const float alpha = n.node.get("alpha", 0.01F);
  return {n.dy() * (upper_branch(n, alpha) * (1 - alpha) + alpha)};
}

Gradients parametric_relu(const Backward& n) {
  const Term upper = n.dy() * positive(n.x());
  const Term lower = n.dy() - upper;
  return {upper + lower * n.x(1), sum_to(lower * n.x(), n.x(1), n.y())};
}

Gradients thresholded_relu(const Backward& n) { return {n.dy() * positive(n.x() - n.node.get("alpha", 1.F))}; }
Gradients shrink(const Backward& n) { return {n.dy() * positive(op("Abs", {n.x()}) - n.node.get("lambd", 0.5F))}; }

/// Of y = gamma * x above zero, and gamma * alpha * (exp(x / width) - 1) below.
Gradients exponential_unit(const Backward& n, float alpha, float gamma, float width) {
  const Term upper = upper_branch(n, gamma * alpha * width);
  return {n.dy() * (upper * gamma + (1 - upper) * (n.y() + gamma * alpha) / width)};
}

Gradients elu(const Backward& n) { return exponential_unit(n, n.node.get("alpha", 1.F), 1, 1); }

Gradients selu(const Backward& n) {
  return exponential_unit(n, n.node.get("alpha", 1.6732632F), n.node.get("gamma", 1.050701F), 1);
}

Gradients celu(const Backward& n) {
  const float alpha = n.node.get("alpha", 1.F);
  return exponential_unit(n, alpha, 1, alpha);
}

Gradients sigmoid(const Backward& n) { return {n.dy() * n.y() * (1 - n.y())}; }
Gradients hyperbolic_tangent(const Backward& n) { return {n.dy() * (1 - n.y() * n.y())}; }
Gradients hard_sigmoid(const Backward& n) { return {n.dy() * on_ramp(n.y()) * n.node.get("alpha", 0.2F)}; }
Gradients softplus(const Backward& n) { return {n.dy() * op("Sigmoid", {n.x()})}; }

Gradients softsign(const Backward& n) {
  const Term rest = 1 - op("Abs", {n.y()});
  return {n.dy() * rest * rest};
}

// Each of the following is y = x * gate(x), so dx = dy * (gate + x * gate').

Gradients hard_swish(const Backward& n) {
  const Term gate = op("HardSigmoid", {n.x()}, {{"alpha", 1.F / 6}, {"beta", 0.5F}});
  return {n.dy() * (gate + on_ramp(gate) * (gate - 0.5F))};
}

Gradients swish(const Backward& n) {
  const Term scaled = n.x() * n.node.get("alpha", 1.F);
  const Term gate = op("Sigmoid", {scaled});
  return {n.dy() * gate * (1 + scaled * (1 - gate))};
}

Gradients mish(const Backward& n) {
  const Term gate = op("Tanh", {op("Softplus", {n.x()})});
  return {n.dy() * (gate + n.x() * op("Sigmoid", {n.x()}) * (1 - gate * gate))};
}

Gradients gelu(const Backward& n) {
  constexpr float kRootOfHalf = std::numbers::sqrt2_v<float> / 2;
  constexpr float kPeak = kRootOfHalf * std::numbers::inv_sqrtpi_v<float>;  // of the normal density
  const Term x = n.x();
  if (n.node.get<std::string>("approximate") != "tanh") {
    const Term gate = op("Erf", {x * kRootOfHalf}) * 0.5F + 0.5F;
    return {n.dy() * (gate + x * op("Exp", {x * x * -0.5F}) * kPeak)};
  }
  // (1 + tanh(u)) / 2 is sigmoid(2 * u).
  constexpr float kLinear = 4 * kPeak;
  constexpr float kCubic = 0.044715F * kLinear;
  const Term square = x * x;
  const Term gate = op("Sigmoid", {x * (square * kCubic + kLinear)});
  return {n.dy() * gate * (1 + x * (1 - gate) * (square * (3 * kCubic) + kLinear))};
}

Gradients softmax(const Backward& n) {
  return {n.y() * (n.dy() - sum(n.dy() * n.y(), {n.node.get<int64_t>("axis", -1)}, true))};
}

Gradients log_softmax(const Backward& n) {
  return {n.dy() - op("Exp", {n.y()}) * sum(n.dy(), {n.node.get<int64_t>("axis", -1)}, true)};
}

}  // namespace

Rules activation_rules() {
  return {
      {"Celu", celu},
      {"Clip", clip},
      {"Elu", elu},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", hard_swish},
      {"LeakyRelu", leaky_relu},
      {"LogSoftmax", log_softmax},
      {"Mish", mish},
      {"PRelu", parametric_relu},
      {"Relu", relu},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", sigmoid},
      {"Softmax", softmax},
      {"Softplus", softplus},
      {"Softsign", softsign},
      {"Swish", swish},
      {"Tanh", hyperbolic_tangent},
      {"ThresholdedRelu", thresholded_relu},
  };
}

}  // namespace bitwright::training
