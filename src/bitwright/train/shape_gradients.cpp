// Ops that move elements: each element's gradient goes back to where it came from.
#include <algorithm>

#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

Term to_integers(Term x) { return converted(x, DType::Int64); }

/// 0, 1, ... up to the only element of `end`, which has the type T.
template <class T>
Term counting_to(Term end) {
  return op("Range", {end.constant(Tensor::scalar<T>(0)), reshape(end, {}), end.constant(Tensor::scalar<T>(1))});
}

/// Zeros of the given shape, with `updates` added at `indices` along `axis`. ScatterND would take whole rows, but its
/// threads race where an index repeats.
Term scattered(Term shape, Term indices, Term updates, int64_t axis) {
  return op("ScatterElements", {filled(shape, 0), indices, updates},
            {{"axis", axis}, {"reduction", std::string("add")}});
}

// For any op that copies elements of its first input: run on their positions, it tells where each came from.
Gradients traced(const Backward& n) {
  const Term count = op("ReduceProd", {concat({shape_of(n.x()), n.x().integers({1})})});
  const Term origins = same_op_on(n, reshape_like(counting_to<int32_t>(converted(count, DType::Int32)), n.x()));
  return {reshape_like(scattered(count, reshape(origins, {-1}), reshape(n.dy(), {-1}), 0), n.x())};
}

/// Pads `x`, which has the rank of `model`, with zeros on the listed axes. The Pad lists every axis, as the runtime
/// overlooks a Pad's own `axes` when it moves a Transpose through it.
Term padded(Term x, Term before, Term after, Term axes, Term model) {
  const Term none = shape_of(model) * x.integers({0});
  return op("Pad",
            {x, concat({op("ScatterElements", {none, axes, before}), op("ScatterElements", {none, axes, after})})});
}

/// Zeros in the shape of `whole`, around a `part` of `part_sizes` that lies at `starts`. All three lists go by `axes`.
Term placed(Term part, Term part_sizes, Term starts, Term axes, Term whole) {
  const Term sizes = op("Gather", {shape_of(whole), axes});
  const Term zero = part.integers({0});
  const Term from_front = op("Where", {op("Less", {starts, zero}), starts + sizes, starts});
  const Term before = op("Min", {op("Max", {from_front, zero}), sizes});
  return padded(part, before, sizes - before - part_sizes, axes, whole);
}

Gradients reshaped(const Backward& n) { return {reshape_like(n.dy(), n.x())}; }
Gradients expand(const Backward& n) { return {sum_to(n.dy(), n.x(), n.y())}; }
Gradients same_again(const Backward& n) { return {same_op_on(n, n.dy())}; }

Gradients transposed(const Backward& n) {
  const auto order = n.node.get<Shape>("perm");
  if (order.empty()) return same_again(n);
  Shape inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse.at(order[axis]) = axis;
  return {transpose(n.dy(), inverse)};
}

Gradients joined(const Backward& n) {
  const auto axis = n.node.get<int64_t>("axis");
  std::vector<Term> sizes;
  for (size_t i = 0; i < n.node.inputs.size(); ++i) sizes.push_back(size_along(n.x(i), axis));
  return op_with_outputs(sizes.size(), "Split", {n.dy(), concat(sizes)}, {{"axis", axis}});
}

Gradients parted(const Backward& n) {
  std::vector<Term> parts;
  for (size_t i = 0; i < n.node.outputs.size(); ++i) parts.push_back(n.dy(i) ? n.dy(i) : zeros_like(n.y(i)));
  return {concat(parts, n.node.get<int64_t>("axis"))};
}

// Exporters write a split as SplitToSequence and SequenceAt. The gradient of such a sequence is held as one tensor, in
// the shape of what was split.
Gradients split_to_sequence(const Backward& n) { return {n.dy()}; }

Gradients sequence_at(const Backward& n) {
  const std::vector<Node>& nodes = n.builder->graph().nodes;
  const auto source = std::ranges::find(nodes, std::vector{n.x().id}, &Node::outputs);
  if (source == nodes.end() || !source->is("SplitToSequence")) throw NoRule{"on a sequence that is not a split tensor"};
  const Backward split{n.builder, *source};
  const Term zeros = same_op_on(split, zeros_like(split.x()));
  const Term place = op("Mod", {to_integers(n.x(1)), op("SequenceLength", {zeros})});
  const Term parts = op("SequenceInsert", {op("SequenceErase", {zeros, place}), n.dy(), place});
  const bool squeezed = !split.x(1) && split.node.get<int64_t>("keepdims", 1) == 0;
  return {
      op("ConcatFromSequence", {parts}, {{"axis", split.node.get<int64_t>("axis")}, {"new_axis", int64_t{squeezed}}})};
}

Gradients slice(const Backward& n) {
  const auto steps = known_numbers(n.x(4));
  if (n.x(4) && !(steps && std::ranges::all_of(*steps, [](float step) { return step == 1; }))) return traced(n);
  const Term axes = n.x(3) ? to_integers(n.x(3)) : counting_to<int64_t>(shape_of(n.x(1)));
  return {placed(n.dy(), op("Gather", {shape_of(n.y()), axes}), to_integers(n.x(1)), axes, n.x())};
}

Gradients pad(const Backward& n) {
  if (n.node.get<std::string>("mode", "constant") != "constant") {
    Backward unfilled = n;  // The unused filler would not have the type of the positions.
    if (n.x(2)) unfilled.node.inputs[2] = kNone;
    return traced(unfilled);
  }
  const std::vector<Term> ends = op_with_outputs(2, "Split", {-n.x(1)}, {{"num_outputs", int64_t{2}}});
  const Term inner = n.x(3) ? padded(n.dy(), ends[0], ends[1], n.x(3), n.x()) : op("Pad", {n.dy(), -n.x(1)});
  return {inner, {}, n.x(2) ? reshape_like(sum(n.dy()) - sum(inner), n.x(2)) : Term{}};
}

Gradients gather(const Backward& n) {
  const auto axis = n.node.get<int64_t>("axis");
  const Term axes = n.x().integers({axis});
  const Term one = n.x().integers({1});
  if (n.x(1).rank() == 0) {
    return {placed(op("Unsqueeze", {n.dy(), axes}), one, reshape(to_integers(n.x(1)), {1}), axes, n.x())};
  }
  // As [the axes before, the axis, those after], with the indices in one list.
  const auto product = [&](Term sizes) { return op("ReduceProd", {concat({sizes, one})}); };
  const Term before = product(sizes_between(n.x(), 0, axis));
  const Term after = axis == -1 ? one : product(sizes_between(n.x(), axis + 1));
  const Term picked = concat({before, product(shape_of(n.x(1))), after});
  const Term indices = op("Expand", {reshape(n.x(1), {1, -1, 1}), picked});
  const Term updates = op("Reshape", {n.dy(), picked}, {{"allowzero", int64_t{1}}});
  return {reshape_like(scattered(concat({before, size_along(n.x(), axis), after}), indices, updates, 1), n.x())};
}

Gradients gather_elements(const Backward& n) {
  return {scattered(shape_of(n.x()), n.x(1), n.dy(), n.node.get<int64_t>("axis"))};
}

Gradients top_k(const Backward& n) {
  return {scattered(shape_of(n.x()), n.y(1), n.dy(), n.node.get<int64_t>("axis", -1))};
}

// ScatterND and ScatterElements.
Gradients scatter(const Backward& n) {
  const auto reduction = n.node.get<std::string>("reduction", "none");
  if (reduction != "none" && reduction != "add") throw NoRule{"that reduces by " + reduction};
  const Term updates = n.node.is("ScatterND")
                           ? op("GatherND", {n.dy(), n.x(1)})
                           : op("GatherElements", {n.dy(), n.x(1)}, {{"axis", n.node.get<int64_t>("axis")}});
  return {reduction == "add" ? n.dy() : same_op(n, {n.dy(), n.x(1), zeros_like(n.x(2))}), {}, updates};
}

Gradients space_to_depth(const Backward& n) { return {op("DepthToSpace", {n.dy()}, n.node.attributes)}; }

Gradients depth_to_space(const Backward& n) {
  const auto block = n.node.get<int64_t>("blocksize");
  const Term stacked = op("SpaceToDepth", {n.dy()}, {{"blocksize", block}});
  if (n.node.get<std::string>("mode") != "CRD") return {stacked};
  const Term shape = concat({n.x().integers({0, block * block}), size_along(n.y(), 1), n.x().integers({-1})});
  return {reshape_like(transpose(op("Reshape", {stacked, shape}), {0, 2, 1, 3}), n.x())};
}

}  // namespace

Rules shape_rules() {
  return {
      {"Compress", traced},
      {"Concat", joined},
      {"DepthToSpace", depth_to_space},
      {"Expand", expand},
      {"Flatten", reshaped},
      {"Gather", gather},
      {"GatherElements", gather_elements},
      {"GatherND", traced},
      {"Pad", pad},
      {"Reshape", reshaped},
      {"ReverseSequence", same_again},
      {"ScatterElements", scatter},
      {"ScatterND", scatter},
      {"SequenceAt", sequence_at},
      {"Slice", slice},
      {"SpaceToDepth", space_to_depth},
      {"Split", parted},
      {"SplitToSequence", split_to_sequence},
      {"Squeeze", reshaped},
      {"Tile", traced},
      {"TopK", top_k},
      {"Transpose", transposed},
      {"Trilu", same_again},
      {"Unsqueeze", reshaped},
  };
}

}  // namespace bitwright::training
