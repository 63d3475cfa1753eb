#include <numbers>

#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

/// Of an op that broadcasts, given the gradients in the shape of its output.
Gradients summed_to_inputs(const Backward& n, Gradients gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (n.wants(i)) gradients[i] = sum_to(gradients[i], n.x(i), n.y());
  }
  return gradients;
}

Gradients zero(const Backward& /*n*/) { return {}; }
Gradients identity(const Backward& n) { return {n.dy()}; }

Gradients add(const Backward& n) { return summed_to_inputs(n, Gradients(n.node.inputs.size(), n.dy())); }
Gradients multiply(const Backward& n) { return summed_to_inputs(n, {n.dy() * n.x(1), n.dy() * n.x(0)}); }

Gradients subtract(const Backward& n) {
  const Gradients both = add(n);
  return {both[0], -both[1]};
}

Gradients divide(const Backward& n) {
  const Term share = n.dy() / n.x(1);
  const Gradients both = summed_to_inputs(n, {share, share * n.y()});
  return {both[0], -both[1]};
}

Gradients average(const Backward& n) {
  const size_t count = n.node.inputs.size();
  return summed_to_inputs(n, Gradients(count, n.dy() / static_cast<float>(count)));
}

// y = a - b * q, with a whole q.
Gradients modulo(const Backward& n) { return summed_to_inputs(n, {n.dy(), n.dy() * (n.y() - n.x(0)) / n.x(1)}); }

Gradients power(const Backward& n) {
  const Term base = n.x(0);
  const Term exponent = to_float(n.x(1));
  const Term nought = base.scalar(0);
  // The two masks keep 0 * infinity out of x^0 and 0^e.
  const bool is_square = known_numbers(n.x(1)) == std::vector{2.F};
  const Term lower = is_square ? base : op("Pow", {base, exponent - 1 + equal(exponent, nought)});
  return summed_to_inputs(n, {n.dy() * lower * exponent, n.dy() * n.y() * op("Log", {base + equal(base, nought)})});
}

// Min and Max. Inputs that tie share the gradient.
Gradients extreme(const Backward& n) {
  Gradients chosen;
  for (size_t i = 0; i < n.node.inputs.size(); ++i) chosen.push_back(equal(n.x(i), n.y()));
  const Term share = n.dy() / op("Sum", chosen);
  for (Term& mask : chosen) mask = share * mask;
  return summed_to_inputs(n, chosen);
}

Gradients where(const Backward& n) {
  const Term first = n.dy() * to_float(n.x(0));
  return summed_to_inputs(n, {{}, first, n.dy() - first});
}

Gradients dropout(const Backward& n) {
  if (n.x(2) && known_numbers(n.x(2)) != std::vector{0.F}) throw NoRule{"in training mode"};
  return {n.dy()};
}

Gradients negate(const Backward& n) { return {-n.dy()}; }
Gradients absolute(const Backward& n) { return {n.dy() * op("Sign", {n.x()})}; }
Gradients reciprocal(const Backward& n) { return {-(n.dy() * n.y() * n.y())}; }
Gradients square_root(const Backward& n) { return {n.dy() / n.y() * 0.5F}; }
Gradients exponential(const Backward& n) { return {n.dy() * n.y()}; }
Gradients logarithm(const Backward& n) { return {n.dy() / n.x()}; }

Gradients error_function(const Backward& n) {
  return {n.dy() * op("Exp", {-(n.x() * n.x())}) * (2 * std::numbers::inv_sqrtpi_v<float>)};
}

Gradients sine(const Backward& n) { return {n.dy() * op("Cos", {n.x()})}; }
Gradients cosine(const Backward& n) { return {-(n.dy() * op("Sin", {n.x()}))}; }
Gradients tangent(const Backward& n) { return {n.dy() * (1 + n.y() * n.y())}; }
Gradients arc_sine(const Backward& n) { return {n.dy() / op("Sqrt", {1 - n.x() * n.x()})}; }
Gradients arc_cosine(const Backward& n) { return {-arc_sine(n)[0]}; }
Gradients arc_tangent(const Backward& n) { return {n.dy() / (1 + n.x() * n.x())}; }
Gradients hyperbolic_sine(const Backward& n) { return {n.dy() * op("Cosh", {n.x()})}; }
Gradients hyperbolic_cosine(const Backward& n) { return {n.dy() * op("Sinh", {n.x()})}; }
Gradients area_sine(const Backward& n) { return {n.dy() / op("Cosh", {n.y()})}; }
Gradients area_cosine(const Backward& n) { return {n.dy() / op("Sinh", {n.y()})}; }
Gradients area_tangent(const Backward& n) { return {n.dy() / (1 - n.x() * n.x())}; }

}  // namespace

Rules elementwise_rules() {
  Rules rules{
      {"Abs", absolute},
      {"Acos", arc_cosine},
      {"Acosh", area_cosine},
      {"Add", add},
      {"Asin", arc_sine},
      {"Asinh", area_sine},
      {"Atan", arc_tangent},
      {"Atanh", area_tangent},
      {"Cast", identity},
      {"CastLike", identity},
      {"Cos", cosine},
      {"Cosh", hyperbolic_cosine},
      {"Div", divide},
      {"Dropout", dropout},
      {"Erf", error_function},
      {"Exp", exponential},
      {"Identity", identity},
      {"Log", logarithm},
      {"Max", extreme},
      {"Mean", average},
      {"Min", extreme},
      {"Mod", modulo},
      {"Mul", multiply},
      {"Neg", negate},
      {"Pow", power},
      {"Reciprocal", reciprocal},
      {"Sin", sine},
      {"Sinh", hyperbolic_sine},
      {"Sqrt", square_root},
      {"Sub", subtract},
      {"Sum", add},
      {"Tan", tangent},
      {"Where", where},
  };
  for (const char* flat : {"Ceil", "EyeLike", "Floor", "Hardmax", "Round", "Sign"}) {
    rules[flat] = zero;
  }
  return rules;
}

}  // namespace bitwright::training
