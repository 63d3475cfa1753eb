#include "bitwright/formats/mxnet/emitter.h"

#include <algorithm>
#include <cassert>
#include <numeric>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/formats/onnx/types.h"

namespace bitwright::mxnet_format {
namespace {

Shape counting(int64_t first, int64_t end) {
  Shape numbers(std::max<int64_t>(end - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// Swaps two axes of a tensor of any rank: "abc...->cba..." for 0 and 2.
std::string swap_equation(int64_t a, int64_t b) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  const int64_t front = std::max({a + 1, b + 1, int64_t{0}});
  const int64_t back = std::max({-a, -b, int64_t{0}});
  if (front + back > std::ssize(kLetters)) throw error("swapping axes {} and {} needs --input-shape", a, b);
  const std::string before = fmt::format("{}...{}", kLetters.substr(0, front), kLetters.substr(front, back));
  std::string after = before;
  std::swap(after[a < 0 ? a + std::ssize(after) : a], after[b < 0 ? b + std::ssize(after) : b]);
  return before + "->" + after;
}

}  // namespace

int64_t from_front(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) throw error("it works on axis {}, but its input has only {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

void Emitter::begin(const SymbolNode& node, Values inputs, std::vector<Label> labels) {
  node_ = &node;
  inputs_ = std::move(inputs);
  labels_ = std::move(labels);
  first_ = graph_->node_count();
  chief_ = kNone;
}

void Emitter::end(const Values& results) {
  for (size_t i = 0; i < results.size(); ++i) {
    assert(writers_.at(results[i]) >= first_);
    graph_->values[results[i]].name = builder_.free_name(output_name(*node_, i));
  }
  if (chief_ == kNone) chief_ = writers_.at(results.front());
  for (NodeId id = first_; id < graph_->node_count(); ++id) {
    Node& node = graph_->nodes[id];
    // ONNX Runtime refuses two nodes of one name, which Gluon writes.
    const std::string wanted = id == chief_ ? node_->name : node_->name + "/" + node.op;
    node.name = wanted;
    while (!node_names_.emplace(node.name, 0).second) node.name = fmt::format("{}_{}", wanted, ++node_names_[wanted]);
    node.absorbed = labels_;
  }
}

ValueId Emitter::in(size_t index) const {
  if (index >= inputs_.size()) throw error("it has {}, and needs {}", counted(inputs_.size(), "input"), index + 1);
  return inputs_[index];
}

ValueId Emitter::in(size_t index, size_t rank) {
  const Value& value = graph_->values[in(index)];
  if (value.shape && value.shape->size() != rank) {
    throw error("'{}' has the shape {}, but must have {} axes", value.name, to_text(*value.shape), rank);
  }
  return with_rank(in(index), static_cast<int>(rank));
}

int64_t Emitter::size(ValueId x, int64_t axis) const {
  const std::optional<Dims>& shape = graph_->values[x].shape;
  return shape ? std::max<int64_t>((*shape)[from_front(axis, rank(x))].size, -1) : -1;
}

ValueId Emitter::with_rank(ValueId x, int rank) {
  if (rank >= 0 && !graph_->values[x].shape) graph_->values[x].shape = Dims(rank);
  return x;
}

void Emitter::require_shape(ValueId x, const Shape& shape) const {
  const Value& value = graph_->values[x];
  const auto fits = [](int64_t own, int64_t wanted) { return wanted < 0 || own == wanted; };
  if (!value.data || std::ranges::equal(value.data.shape(), shape, fits)) return;
  throw error("'{}' is stored as {}, but must be {}; check that the .params file belongs to this symbol", value.name,
              to_text(value.data.shape()), to_text(to_dims(shape)));
}

std::optional<Node> Emitter::writer(ValueId x, std::string_view op) const {
  const auto found = writers_.find(x);
  if (found == writers_.end() || !graph_->nodes[found->second].is(op)) return std::nullopt;
  return graph_->nodes[found->second];
}

void Emitter::absorb(const Node& node) { std::ranges::copy(node.absorbed, std::back_inserter(labels_)); }

void Emitter::infer(const Node& node) {
  Graph alone{.opsets = graph_->opsets};
  Builder builder(alone);
  Node copy = node;
  for (ValueId& id : copy.inputs) {
    if (id == kNone) continue;
    const Value& value = graph_->values[id];
    id = value.data ? builder.constant("x", value.data) : builder.input("x", value.dtype, value.shape);
  }
  for (ValueId& id : copy.outputs) id = builder.add(Value{.name = "y"});
  const Values outputs = alone.main().outputs = copy.outputs;
  builder.add(std::move(copy));
  alone = onnx_format::infer_shapes(std::move(alone), /*follow_arithmetic=*/false);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& inferred = alone.values[outputs[i]];
    if (inferred.dtype == DType::Unknown) {
      std::vector<std::string> shapes;
      for (const ValueId id : node.inputs) {
        if (id != kNone && rank(id) >= 0) shapes.push_back(to_text(graph_->values[id].shape.value()));
      }
      throw error("its attributes and the shapes of its inputs do not fit together ({} of {})", node.op,
                  join_some(shapes));
    }
    if (inferred.rank() > kMostAxes) throw error("its result has more than {} axes", kMostAxes);
    graph_->values[node.outputs[i]].dtype = inferred.dtype;
    graph_->values[node.outputs[i]].shape = inferred.shape;
  }
}

Values Emitter::op_with_outputs(size_t count, const std::string& op, Values inputs, Attributes attributes) {
  while (!inputs.empty() && inputs.back() == kNone) inputs.pop_back();
  Values outputs(count);
  for (ValueId& id : outputs) {
    id = builder_.add(Value{.name = node_->name + "/" + lower_case(op)});
    writers_[id] = graph_->node_count();
  }
  Node node{.op = op, .inputs = std::move(inputs), .outputs = outputs, .attributes = std::move(attributes)};
  infer(node);
  builder_.add(std::move(node));
  return outputs;
}

ValueId Emitter::op(const std::string& op, Values inputs, Attributes attributes) {
  return op_with_outputs(1, op, std::move(inputs), std::move(attributes))[0];
}

ValueId Emitter::chief(ValueId x) {
  if (chief_ == kNone) chief_ = writers_.at(x);
  return x;
}

ValueId Emitter::constant(Tensor tensor, std::string_view role) {
  return builder_.constant(fmt::format("{}/{}", node_->name, role), std::move(tensor));
}

ValueId Emitter::number(double value, ValueId like) { return constant(Tensor::scalar(value).cast(dtype(like))); }

ValueId Emitter::cast(ValueId x, DType type) {
  return dtype(x) == type ? x : op("Cast", {x}, {{"to", int64_t{onnx_format::onnx_type(type)}}});
}

ValueId Emitter::sizes(ValueId x, int64_t first, int64_t last) {
  if (const int64_t count = rank(x); count >= 0) {
    const auto place = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + count : axis, 0, count); };
    Shape known;
    for (int64_t axis = place(first); axis < place(last); ++axis) known.push_back(size(x, axis));
    if (std::ranges::count(known, -1) == 0) return list(known);
  }
  Attributes range;
  if (first != 0) range.emplace_back("start", first);
  if (last != kToTheEnd) range.emplace_back("end", last);
  return op("Shape", {x}, range);
}

ValueId Emitter::axes_from(ValueId x, int64_t first) {
  if (rank(x) >= 0) return list(counting(first, rank(x)));
  return op("Range", {index(first), op("Size", {sizes(x)}), index(1)});
}

ValueId Emitter::ones_after(ValueId x, int64_t axis) {
  if (axis < 0) return list(Shape(-axis - 1, 1));
  if (rank(x) >= 0) return list(Shape(rank(x) - from_front(axis, rank(x)) - 1, 1));
  return filled(sizes(sizes(x, axis + 1)), Tensor::scalar<int64_t>(1));
}

ValueId Emitter::joined(const Values& lists) {
  if (lists.size() == 1) return lists[0];
  Shape numbers;
  for (const ValueId part : lists) {
    if (!data(part)) return op("Concat", lists, {{"axis", int64_t{0}}});
    std::ranges::copy(data(part).to_vector<int64_t>(), std::back_inserter(numbers));
  }
  return list(numbers);
}

ValueId Emitter::count_to(ValueId count) {
  return with_rank(op("Range", {index(0), op("Squeeze", {count}), index(1)}), 1);
}

ValueId Emitter::reshape(ValueId x, const Values& lists) {
  const ValueId shape = joined(lists);
  return with_rank(op("Reshape", {x, shape}), static_cast<int>(size(shape, 0)));
}

ValueId Emitter::shaped_like(ValueId y, ValueId x) {
  const ValueId result = reshape(y, {sizes(x)});
  graph_->values[result].shape = graph_->values[x].shape;
  return result;
}

ValueId Emitter::along(ValueId y, ValueId x, int64_t axis) {
  const ValueId ones = ones_after(x, axis);
  if (size(ones, 0) == 0) return y;
  const ValueId shape = joined({sizes(y), ones});
  if (!data(y) || !data(shape)) return reshape(y, {shape});
  return builder_.constant(graph_->values[y].name + "/reshaped", data(y).reshaped(data(shape).to_vector<int64_t>()));
}

ValueId Emitter::without_scalar(ValueId x) {
  return rank(x) > 0 ? x : op(rank(x) == 0 ? "Reshape" : "Expand", {x, list({1})});
}

ValueId Emitter::swap_axes(ValueId x, int64_t a, int64_t b) {
  if (rank(x) < 0) return op("Einsum", {x}, {{"equation", swap_equation(a, b)}});
  Shape order = counting(0, rank(x));
  std::swap(order[from_front(a, rank(x))], order[from_front(b, rank(x))]);
  return transpose(x, order);
}

ValueId Emitter::filled(ValueId shape, const Tensor& value) {
  return op("ConstantOfShape", {shape}, {{"value", value.reshaped({1})}});
}

}  // namespace bitwright::mxnet_format
