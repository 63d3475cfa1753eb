#include "bitwright/train/term.h"

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/types.h"

namespace bitwright::training {
namespace {

Term reduce(const std::string& name, Term x, std::vector<int64_t> axes, bool keep_axes) {
  return op(name, {x, axes.empty() ? Term{} : x.integers(std::move(axes))}, {{"keepdims", int64_t{keep_axes}}});
}

/// The axes of `result` along which `operand` was repeated, if the sizes that are known settle that.
std::optional<std::vector<int64_t>> repeated_axes(const Value& operand, const Value& result) {
  if (!operand.shape || !result.shape || operand.rank() > result.rank()) return {};
  std::vector<int64_t> axes;
  const int added = result.rank() - operand.rank();
  for (int axis = 0; axis < result.rank(); ++axis) {
    const Dim own = axis < added ? Dim{1} : (*operand.shape)[axis - added];
    const Dim& whole = (*result.shape)[axis];
    if (own.size < 0 && (own.name.empty() || own != whole)) return {};
    if (own.size == 1 && whole.size != 1) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Term Term::constant(Tensor data) const { return {builder, builder->constant("constant", std::move(data))}; }

std::vector<Term> op_with_outputs(size_t count, const std::string& name, const std::vector<Term>& inputs,
                                  Attributes attributes, const std::string& domain) {
  Builder* builder = inputs.at(0).builder;
  Node node{.op = name, .attributes = std::move(attributes), .domain = domain};
  for (const Term& input : inputs) node.inputs.push_back(input.id);
  while (node.inputs.back() == kNone) node.inputs.pop_back();
  std::vector<Term> outputs;
  for (size_t i = 0; i < count; ++i) {
    outputs.push_back({builder, builder->add(Value{.name = lower_case(name)})});
    node.outputs.push_back(outputs.back().id);
  }
  builder->add(std::move(node));
  builder->graph().opsets.emplace(domain, domain.empty() ? kOpset : 1);
  return outputs;
}

Term op(const std::string& name, const std::vector<Term>& inputs, Attributes attributes) {
  return op_with_outputs(1, name, inputs, std::move(attributes))[0];
}

Term shape_of(Term x) {
  const std::optional<Shape> shape = x.value().static_shape();
  return shape ? x.integers(*shape) : op("Shape", {x});
}

Term cast(Term x, DType dtype) { return op("Cast", {x}, {{"to", int64_t{onnx_format::onnx_type(dtype)}}}); }

Term concat(const std::vector<Term>& parts, int64_t axis) { return op("Concat", parts, {{"axis", axis}}); }

Term reshape(Term x, Shape shape) { return op("Reshape", {x, x.integers(std::move(shape))}); }

Term reshape_like(Term x, Term model) { return op("Reshape", {x, shape_of(model)}, {{"allowzero", int64_t{1}}}); }

Term transpose(Term x, std::vector<int64_t> order) { return op("Transpose", {x}, {{"perm", std::move(order)}}); }

Term sum(Term x, std::vector<int64_t> axes, bool keep_axes) {
  return reduce("ReduceSum", x, std::move(axes), keep_axes);
}

Term mean(Term x, std::vector<int64_t> axes, bool keep_axes) {
  return reduce("ReduceMean", x, std::move(axes), keep_axes);
}

Term sum_to(Term gradient, Term operand, Term result) {
  if (const auto axes = repeated_axes(operand.value(), result.value())) {
    const Term summed = axes->empty() ? gradient : sum(gradient, *axes, true);
    return operand.rank() == result.rank() ? summed : reshape_like(summed, operand);
  }
  // The same at run time: the operand's sizes after as many ones as it lacks axes, and where those are 1.
  const Term sizes = shape_of(operand);
  const Term one = gradient.integers({1});
  const Term ones = op("Expand", {one, shape_of(op("Shape", {gradient})) - op("Shape", {sizes})});
  const Term repeated = op("NonZero", {op("Equal", {concat({ones, sizes}), one})});
  const Term axes = reshape(repeated, {-1});
  return reshape_like(op("ReduceSum", {gradient, axes}, {{"noop_with_empty_axes", int64_t{1}}}), operand);
}

}  // namespace bitwright::training
