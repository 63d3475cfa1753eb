#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

/// `reduced`, which has the output's shape, in one that broadcasts against the input.
Term aligned(const Backward& n, Term reduced) {
  const bool drops_some = n.node.get<int64_t>("keepdims", 1) == 0 && n.x(1);
  return drops_some ? op("Unsqueeze", {reduced, n.x(1)}) : reduced;
}

/// `reduced`, repeated to the input's shape.
Term spread(const Backward& n, Term reduced) { return op("Expand", {aligned(n, reduced), shape_of(n.x())}); }

/// The number of elements that each result is made of.
Term group_size(const Backward& n) { return count_of(n.x()) / count_of(n.y()); }

/// Another reduction over the node's axes, which keeps them.
Term reduce_alike(const Backward& n, const std::string& name, Term x) {
  return op(name, {x, n.x(1)}, {{"noop_with_empty_axes", n.node.get<int64_t>("noop_with_empty_axes")}});
}

Gradients reduce_sum(const Backward& n) { return {spread(n, n.dy())}; }
Gradients reduce_mean(const Backward& n) { return {spread(n, n.dy() / group_size(n))}; }
Gradients sum_of_squares(const Backward& n) { return {n.x() * aligned(n, n.dy() * 2)}; }
Gradients l1_norm(const Backward& n) { return {op("Sign", {n.x()}) * aligned(n, n.dy())}; }
Gradients l2_norm(const Backward& n) { return {n.x() * aligned(n, n.dy() / (n.y() + equal(n.y(), n.y().scalar(0))))}; }
Gradients log_sum(const Backward& n) { return {spread(n, n.dy() / op("Exp", {n.y()}))}; }
Gradients log_sum_exp(const Backward& n) { return {op("Exp", {n.x() - aligned(n, n.y())}) * aligned(n, n.dy())}; }

// Elements that tie share the gradient, here and in the global pool.
Gradients reduce_extreme(const Backward& n) {
  const Term chosen = equal(n.x(), aligned(n, n.y()));
  return {chosen * (aligned(n, n.dy()) / reduce_alike(n, "ReduceSum", chosen))};
}

Gradients global_max_pool(const Backward& n) {
  const Term chosen = equal(n.x(), n.y());
  return {chosen * (n.dy() / (op("GlobalAveragePool", {chosen}) * group_size(n)))};
}

// The product of the other elements. Zeros count as ones in it, and it is 0 if any of the others is.
Gradients reduce_product(const Backward& n) {
  const Term is_zero = equal(n.x(), n.x().scalar(0));
  const Term factors = n.x() + is_zero;
  const Term others = reduce_alike(n, "ReduceProd", factors) / factors;
  return {aligned(n, n.dy()) * others * equal(reduce_alike(n, "ReduceSum", is_zero), is_zero)};
}

Gradients cumulative_sum(const Backward& n) {
  return {op("CumSum", {n.dy(), n.x(1)},
             {{"exclusive", n.node.get<int64_t>("exclusive")}, {"reverse", 1 - n.node.get<int64_t>("reverse")}})};
}

}  // namespace

Rules reduction_rules() {
  return {
      {"CumSum", cumulative_sum},
      {"GlobalAveragePool", reduce_mean},
      {"GlobalMaxPool", global_max_pool},
      {"ReduceL1", l1_norm},
      {"ReduceL2", l2_norm},
      {"ReduceLogSum", log_sum},
      {"ReduceLogSumExp", log_sum_exp},
      {"ReduceMax", reduce_extreme},
      {"ReduceMean", reduce_mean},
      {"ReduceMin", reduce_extreme},
      {"ReduceProd", reduce_product},
      {"ReduceSum", reduce_sum},
      {"ReduceSumSquare", sum_of_squares},
  };
}

}  // namespace bitwright::training
