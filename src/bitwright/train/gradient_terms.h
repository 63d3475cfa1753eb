// Small formulas that rules of several families share. What they compute from fixed shapes, the runtime folds.
#pragma once

#include "bitwright/train/gradient_rules.h"

namespace bitwright::training {

Term converted(Term x, DType dtype);
inline Term to_float(Term x) { return converted(x, DType::Float32); }
/// 1 where `x` is above zero, else 0. Multiplying by such a mask is ten times as fast as the runtime's Where.
Term positive(Term x);
/// 1 where `a` equals `b`, else 0.
Term equal(Term a, Term b);

/// A float32 tensor with the sizes in the list `shape`.
Term filled(Term shape, float number);
Term zeros_like(Term x);

/// The number of elements, as a float32 scalar.
Term count_of(Term x);
/// The sizes of the axes from `first` up to `end`, as a list. Negative axes count from the back.
Term sizes_between(Term x, int64_t first, int64_t end = INT64_MAX);
/// The size of one axis, as a list.
Term size_along(Term x, int64_t axis);
/// Whether two sizes are equal in every run.
inline bool is_same_size(const Dim& a, const Dim& b) { return a == b && (a.size >= 0 || !a.name.empty()); }
/// The elements of a constant. Absent for an omitted operand, and for one that is computed.
std::optional<std::vector<float>> known_numbers(Term x);

/// Throws NoRule if the loss depends on any other.
void require_first_output_only(const Backward& n);
/// The node's op with its attributes, on other inputs.
Term same_op(const Backward& n, const std::vector<Term>& inputs);
/// The node's op with its attributes and its other inputs, on `first`.
Term same_op_on(const Backward& n, Term first);

}  // namespace bitwright::training
