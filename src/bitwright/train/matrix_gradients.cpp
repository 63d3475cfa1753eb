#include <algorithm>
#include <numeric>

#include "bitwright/base/text.h"
#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

Term gemm_of(Term a, bool transpose_a, Term b, bool transpose_b, float alpha = 1) {
  return op("Gemm", {a, b}, {{"transA", int64_t{transpose_a}}, {"transB", int64_t{transpose_b}}, {"alpha", alpha}});
}

Gradients gemm(const Backward& n) {
  const bool a_transposed = n.node.get<int64_t>("transA") != 0;
  const bool b_transposed = n.node.get<int64_t>("transB") != 0;
  const float alpha = n.node.get("alpha", 1.F);
  const Term a = n.x(0);
  const Term b = n.x(1);
  const Term dy = n.dy();
  return {a_transposed ? gemm_of(b, b_transposed, dy, true, alpha) : gemm_of(dy, false, b, !b_transposed, alpha),
          b_transposed ? gemm_of(dy, true, a, a_transposed, alpha) : gemm_of(a, !a_transposed, dy, false, alpha),
          n.x(2) ? sum_to(dy, n.x(2), n.y()) * n.node.get("beta", 1.F) : Term{}};
}

/// With the last two axes swapped. The runtime merges such a Transpose into the MatMul that reads it.
Term flipped(Term x) {
  if (x.rank() < 0) return op("Einsum", {x}, {{"equation", std::string("...ij->...ji")}});
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.back(), order[order.size() - 2]);
  return transpose(x, order);
}

/// A dense layer: all rows of `a` meet one matrix, so a single product sums over them.
Gradients times_matrix(const Backward& n) {
  const Term rows = op("Flatten", {n.x(0)}, {{"axis", int64_t{-1}}});
  const Term dy = op("Flatten", {n.dy()}, {{"axis", int64_t{-1}}});
  return {reshape_like(gemm_of(dy, false, n.x(1), true), n.x(0)), gemm_of(rows, true, dy, false)};
}

/// Whether the known sizes show that none of the operand's matrices is used twice.
bool is_whole_stack(Term operand, Term result) {
  const Dims& own = *operand.value().shape;
  const Dims& whole = *result.value().shape;
  return std::equal(own.begin(), own.end() - 2, whole.begin(), whole.end() - 2, is_same_size);
}

/// Both operands are stacks of matrices, and the output's rank is known.
Gradients times_stack(const Backward& n) {
  Gradients gradients{op("MatMul", {n.dy(), flipped(n.x(1))}), op("MatMul", {flipped(n.x(0)), n.dy()})};
  for (const size_t i : {0, 1}) {
    if (!is_whole_stack(n.x(i), n.y())) gradients[i] = sum_to(gradients[i], n.x(i), gradients[i]);
  }
  return gradients;
}

/// An operand may be a vector, which counts as a row on the left and as a column on the right.
Gradients times_any(const Backward& n) {
  const Term zero = n.dy().integers({0});
  const Term two = n.dy().integers({2});
  const auto rank_of = [&](Term x) { return op("Max", {op("Shape", {shape_of(x)}), two}); };
  const Term a = op("Expand", {n.x(0), zero.integers({1, 1})});
  const Term b_shape = op("Slice", {concat({shape_of(n.x(1)), zero.integers({1})}), zero, rank_of(n.x(1))});
  const Term b = op("Reshape", {n.x(1), b_shape});
  const Term stack = op("Slice", {shape_of(n.y()), zero, op("Max", {rank_of(a), rank_of(b)}) - two});
  const Term dy = op("Reshape", {n.dy(), concat({stack, size_along(a, -2), size_along(b, -1)})});
  const Term da = op("MatMul", {dy, flipped(b)});
  const Term db = op("MatMul", {flipped(a), dy});
  return {reshape_like(sum_to(da, a, da), n.x(0)), reshape_like(sum_to(db, b, db), n.x(1))};
}

Gradients matrix_product(const Backward& n) {
  if (n.x(1).rank() == 2) return times_matrix(n);
  return std::min({n.x(0).rank(), n.x(1).rank(), n.y().rank()}) >= 2 ? times_stack(n) : times_any(n);
}

/// The subscripts of an Einsum's inputs, and last those of its output.
std::vector<std::string> subscripts_of(std::string equation) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<std::string> subscripts = split(equation.substr(0, arrow), ',');
  if (arrow != std::string::npos) {
    subscripts.push_back(equation.substr(arrow + 2));
    return subscripts;
  }
  std::string output = equation.find('.') == std::string::npos ? "" : "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(equation, letter) == 1) output += letter;
  }
  subscripts.push_back(output);
  return subscripts;
}

// An input's gradient is the same sum with that input and the output in each other's places.
Gradients einsum(const Backward& n) {
  const std::vector<std::string> subscripts = subscripts_of(n.node.get<std::string>("equation"));
  Gradients gradients(n.node.inputs.size());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!n.wants(i)) continue;
    std::string own = subscripts.at(i);
    std::string others = subscripts.back();
    std::vector operands{n.dy()};
    for (size_t other = 0; other < gradients.size(); ++other) {
      if (other == i) continue;
      others += "," + subscripts.at(other);
      operands.push_back(n.x(other));
    }
    if (std::ranges::any_of(own, [&](char c) { return c != '.' && std::ranges::count(own, c) > 1; })) {
      throw NoRule{"that takes a diagonal"};
    }
    if (own.find_first_not_of(others) != std::string::npos) {  // An axis that only this input has.
      others += "," + own;
      operands.push_back(filled(shape_of(n.x(i)), 1));
    }
    if (others.find('.') != std::string::npos && own.find('.') == std::string::npos) own.insert(0, "...");
    const Term whole = op("Expand", {op("Einsum", operands, {{"equation", others + "->" + own}}), shape_of(n.x(i))});
    gradients[i] = sum_to(whole, n.x(i), whole);
  }
  return gradients;
}

}  // namespace

Rules matrix_rules() { return {{"Einsum", einsum}, {"Gemm", gemm}, {"MatMul", matrix_product}}; }

}  // namespace bitwright::training
