// Formulas as ONNX nodes: `dy * (1 - y * y)` appends three nodes to the graph that its terms belong to.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bitwright/ir/builder.h"

namespace bitwright::training {

/// The version of the standard opset that formulas are written in.
inline constexpr int64_t kOpset = 21;

/// A value of a graph that is being built. The default one is an omitted operand, and converts to false.
struct Term {
  Builder* builder = nullptr;
  ValueId id = kNone;

  explicit operator bool() const { return id != kNone; }
  /// The reference does not survive another call on the graph.
  const Value& value() const { return builder->graph().values[id]; }
  /// -1 when it is not known, as for every new node's output.
  int rank() const { return value().rank(); }

  /// New constants in the same graph.
  Term constant(Tensor data) const;
  Term scalar(float number) const { return constant(Tensor::scalar(number)); }
  Term integers(std::vector<int64_t> list) const { return constant(Tensor::list(std::move(list))); }
};

/// A node with `count` outputs. Its first input must not be omitted.
std::vector<Term> op_with_outputs(size_t count, const std::string& name, const std::vector<Term>& inputs,
                                  Attributes attributes = {}, const std::string& domain = {});
/// A standard op with one output.
Term op(const std::string& name, const std::vector<Term>& inputs, Attributes attributes = {});

inline Term operator+(Term a, Term b) { return op("Add", {a, b}); }
inline Term operator-(Term a, Term b) { return op("Sub", {a, b}); }
inline Term operator*(Term a, Term b) { return op("Mul", {a, b}); }
inline Term operator/(Term a, Term b) { return op("Div", {a, b}); }
inline Term operator-(Term a) { return op("Neg", {a}); }
inline Term operator+(Term a, float b) { return a + a.scalar(b); }
inline Term operator-(Term a, float b) { return a - a.scalar(b); }
inline Term operator*(Term a, float b) { return a * a.scalar(b); }
inline Term operator/(Term a, float b) { return a / a.scalar(b); }
inline Term operator+(float a, Term b) { return b.scalar(a) + b; }
inline Term operator-(float a, Term b) { return b.scalar(a) - b; }
inline Term operator*(float a, Term b) { return b.scalar(a) * b; }
inline Term operator/(float a, Term b) { return b.scalar(a) / b; }

/// A constant where the shape is fixed, so that `x` need not stay in memory for it.
Term shape_of(Term x);
Term cast(Term x, DType dtype);
Term concat(const std::vector<Term>& parts, int64_t axis = 0);
/// A size of 0 keeps the axis's own, and -1 takes what is left.
Term reshape(Term x, Shape shape);
Term reshape_like(Term x, Term model);
Term transpose(Term x, std::vector<int64_t> order);
/// Over all axes if none are given.
Term sum(Term x, std::vector<int64_t> axes = {}, bool keep_axes = false);
Term mean(Term x, std::vector<int64_t> axes = {}, bool keep_axes = false);

/// Undoes broadcasting. `gradient` has the shape of `result`, and is summed down to that of `operand`.
Term sum_to(Term gradient, Term operand, Term result);

}  // namespace bitwright::training
