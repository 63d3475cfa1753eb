#include "bitwright/ir/flow.h"

#include <algorithm>
#include <numeric>

namespace bitwright {

std::optional<Shape> NodeFlow::integers(int slot) const {
  const Tensor* data = constant(slot);
  return data != nullptr ? std::optional(data->to_vector<int64_t>()) : std::nullopt;
}

bool NodeFlow::is_zero(int slot) const {
  if (node_.input(slot) == kNone) return true;
  const Tensor* data = constant(slot);
  return data != nullptr && std::ranges::count(data->to_vector<float>(), 0.0F) == data->size();
}

std::optional<Shape> NodeFlow::shape(ValueId value) const {
  if (value == kNone) return std::nullopt;
  const std::optional<Shape> fixed = graph_.values[value].static_shape();
  return fixed ? fixed : shape_of_(value);
}

int NodeFlow::rank(ValueId value) const {
  if (value != kNone && graph_.values[value].shape) return graph_.values[value].rank();
  const std::optional<Shape> seen = shape(value);
  return seen ? static_cast<int>(seen->size()) : -1;
}

int64_t NodeFlow::size(ValueId value, int64_t axis) const {
  if (value == kNone) return -1;
  const auto along = [&](const Shape& sizes) {
    const int64_t index = axis < 0 ? axis + std::ssize(sizes) : axis;
    return index >= 0 && index < std::ssize(sizes) ? sizes[index] : -1;
  };
  const int64_t fixed = along(sizes_of(graph_.values[value].shape.value_or(Dims{})));
  return fixed >= 0 ? fixed : along(shape(value).value_or(Shape{}));
}

Flow NodeFlow::of_all_inputs(Flow::Kind kind) const {
  Flow flow{.kind = kind, .inputs = std::vector<int>(node_.inputs.size()), .rank = rank(node_.outputs[0])};
  std::iota(flow.inputs.begin(), flow.inputs.end(), 0);
  const bool complete = !node_.inputs.empty() && std::ranges::count(node_.inputs, kNone) == 0;
  return flow.rank >= 0 && complete ? flow : Flow{};
}

Flow NodeFlow::layer(int slot, Flow::Route route) const {
  const int output_rank = rank(node_.outputs[0]);
  if (output_rank < 1 || node_.input(slot) == kNone) return {};
  return {Flow::Kind::Layer, {slot}, {std::move(route)}, output_rank};
}

Flow NodeFlow::sum() const { return of_all_inputs(Flow::Kind::Sum); }

Flow NodeFlow::product() const {
  Flow flow = of_all_inputs(Flow::Kind::Product);
  std::erase_if(flow.inputs, [&](int slot) { return constant(slot) != nullptr; });
  if (flow.inputs.size() == 2) {
    // The smaller operand is a gate.
    const auto elements = [&](int slot) { return element_count(shape(node_.inputs[slot]).value_or(Shape{})); };
    if (elements(flow.inputs[1]) > elements(flow.inputs[0])) std::swap(flow.inputs[0], flow.inputs[1]);
  }
  return flow;
}

Flow NodeFlow::scaled() const {
  Flow flow = of_all_inputs(Flow::Kind::Product);
  if (!flow.inputs.empty()) flow.inputs.resize(1);
  return flow;
}

Flow NodeFlow::concat(int64_t axis) const {
  Flow flow = of_all_inputs(Flow::Kind::Concat);
  flow.axis = axis < 0 ? axis + flow.rank : axis;
  for (const ValueId part : node_.inputs) flow.sizes.push_back(size(part, axis));
  const bool known = std::ranges::all_of(flow.sizes, [](int64_t own) { return own > 0; });
  return known && flow.axis >= 0 && flow.axis < flow.rank ? flow : Flow{};
}

Flow NodeFlow::split(int slot, int64_t axis) const {
  Flow flow{Flow::Kind::Move, {slot}};
  int64_t start = 0;
  for (const ValueId part : node_.outputs) {
    const int64_t length = size(part, axis);
    if (length <= 0) return {};
    flow.routes.push_back({Flow::Slice{axis, start, start + length}});
    start += length;
  }
  return flow;
}

Flow NodeFlow::reshape() const {
  const std::optional<Shape> from = shape(node_.input(0));
  const std::optional<Shape> to = shape(node_.outputs[0]);
  return from && to ? moved({Flow::Reshape{*from, *to}}) : Flow{};
}

Flow NodeFlow::gather(int64_t axis) const {
  const Tensor* indices = constant(1);
  if (indices == nullptr || indices->rank() > 1) return {};
  Flow::Route route{Flow::Take{axis, indices->to_vector<int64_t>()}};
  if (indices->rank() == 0) route.emplace_back(Flow::Mix{{axis}, true});
  return moved(route);
}

Flow NodeFlow::mixed(int64_t first, int64_t end) {
  if (end <= first) return {};
  Shape axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return moved({Flow::Mix{axes}});
}

Flow NodeFlow::padded(const std::vector<Flow::AddZeros>& amounts, bool zeros) {
  Flow::Route route;
  for (const Flow::AddZeros& amount : amounts) {
    if (amount.before == 0 && amount.after == 0) continue;
    if (zeros && amount.before >= 0 && amount.after >= 0) {
      route.emplace_back(amount);
    } else {
      route.emplace_back(Flow::Mix{{amount.axis}});
    }
  }
  return moved(route);
}

Flow NodeFlow::shuffled(const Shape& parts, const Shape& order) const {
  const std::optional<Shape> from = shape(node_.input(0));
  const std::optional<Shape> to = shape(node_.outputs[0]);
  if (!from || !to) return {};
  Shape reordered;
  for (const int64_t axis : order) reordered.push_back(parts[axis]);
  return moved({Flow::Reshape{*from, parts}, Flow::Transpose{order}, Flow::Reshape{reordered, *to}});
}

FlowTable::FlowTable(std::initializer_list<Row> rows) {
  for (const Row& row : rows) {
    for (const std::string_view op : row.ops) rules_[op] = row.rule;
  }
}

Flow FlowTable::look_up(const NodeFlow& node) const {
  const Node& own = node.node();
  const auto found = rules_.find(own.op);
  if (found == rules_.end() || !own.domain.empty() || own.outputs.empty() || own.outputs[0] == kNone) return {};
  return found->second(node);
}

}  // namespace bitwright
