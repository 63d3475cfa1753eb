#include "bitwright/train/gradient_terms.h"

#include <limits>

namespace bitwright::training {

Term converted(Term x, DType dtype) { return x.value().dtype == dtype ? x : cast(x, dtype); }

// So steep a ramp reaches 1 below the smallest normal number, in one pass where a comparison and a cast take two.
Term positive(Term x) { return op("HardSigmoid", {x}, {{"alpha", std::numeric_limits<float>::max()}, {"beta", 0.F}}); }

Term equal(Term a, Term b) { return to_float(op("Equal", {a, b})); }

Term filled(Term shape, float number) {
  return op("ConstantOfShape", {shape}, {{"value", Tensor::list(std::vector{number})}});
}

Term zeros_like(Term x) { return filled(shape_of(x), 0); }

Term count_of(Term x) {
  const std::optional<Shape> shape = x.value().static_shape();
  return shape ? x.scalar(static_cast<float>(element_count(*shape))) : to_float(op("Size", {x}));
}

Term sizes_between(Term x, int64_t first, int64_t end) {
  return op("Slice", {shape_of(x), x.integers({first}), x.integers({end})});
}

Term size_along(Term x, int64_t axis) {
  const int rank = x.rank();
  const int64_t size = rank > 0 ? x.value().shape->at(axis < 0 ? axis + rank : axis).size : -1;
  return size >= 0 ? x.integers({size}) : op("Gather", {shape_of(x), x.integers({axis})});
}

std::optional<std::vector<float>> known_numbers(Term x) {
  if (!x || !x.value().data) return {};
  return x.value().data.to_vector<float>();
}

void require_first_output_only(const Backward& n) {
  for (size_t i = 1; i < n.output_gradients.size(); ++i) {
    if (n.dy(i)) throw NoRule{"whose optional outputs are read"};
  }
}

Term same_op(const Backward& n, const std::vector<Term>& inputs) { return op(n.node.op, inputs, n.node.attributes); }

Term same_op_on(const Backward& n, Term first) {
  std::vector inputs{first};
  for (size_t i = 1; i < n.node.inputs.size(); ++i) inputs.push_back(n.x(i));
  return same_op(n, inputs);
}

}  // namespace bitwright::training
