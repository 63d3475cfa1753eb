// The ops that training needs and ONNX lacks. Only a Step can run a graph that holds them.
#pragma once

#include "bitwright/train/term.h"

namespace bitwright::training {

/// The codes that fake_quantize() rounds to.
struct Grid {
  Range codes;    ///< The lowest and the highest.
  int axis = -1;  ///< The axis with a scale and a zero point per index; -1 for one of each.
  /// Limits that are put on the input first: a fused ReLU or ReLU6.
  Range clamp = Range::unbounded();
};

/// scale * (clamp(round(x / scale) + zero, codes) - zero), rounding as quantize() does. `zero` is float32.
///
/// The gradient passes straight through to `x` wherever nothing clamped it. That of `scale` is LSQ's (Esser et al.
/// 2020, equation 3), without its factor for the tensor's size.
///
/// With an int64 scalar `seed`, a random half of the elements are clamped but not rounded (QDrop, Wei et al. 2022).
Term fake_quantize(Term x, Term scale, Term zero, const Grid& grid, Term seed = {});

/// The lowest and the highest finite element, as scalars without a gradient.
std::pair<Term, Term> extremes(Term x);

struct Normalised {
  Term output;
  Term mean;      ///< Without a gradient.
  Term variance;  ///< Biased, and without a gradient.
};

/// Batch normalisation by the batch's own statistics, with channels on axis 1.
Normalised batch_norm(Term x, Term gain, Term offset, float epsilon);

/// Zeroes each element with probability `rate` and divides the rest by 1 - rate. The same int64 scalar `seed` drops the
/// same elements.
Term dropout(Term x, float rate, Term seed);

/// `x`, with no gradient passing back through it.
Term detach(Term x);

/// The graph with the types and shapes that can be inferred, through these ops too. Ids stay valid.
Graph with_shapes(Graph graph);

}  // namespace bitwright::training
