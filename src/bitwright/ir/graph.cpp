#include "bitwright/ir/graph.h"

#include <algorithm>

#include "bitwright/base/text.h"

namespace bitwright {

Dims to_dims(const Shape& shape) {
  Dims dims;
  for (const int64_t size : shape) dims.push_back({size});
  return dims;
}

Shape sizes_of(const Dims& dims) {
  Shape shape;
  for (const Dim& dim : dims) shape.push_back(std::max<int64_t>(dim.size, -1));
  return shape;
}

std::string to_text(const Dims& dims) {
  std::vector<std::string> parts;
  for (const Dim& dim : dims) {
    const std::string open = dim.name.empty() ? "?" : dim.name;
    parts.push_back(dim.size >= 0 ? std::to_string(dim.size) : open);
  }
  return fmt::format("[{}]", join(parts, ","));
}

std::optional<Shape> Value::static_shape() const {
  if (!shape || std::ranges::any_of(*shape, [](const Dim& dim) { return dim.size < 0; })) return std::nullopt;
  return sizes_of(*shape);
}

void Value::set_data(Tensor tensor) {
  dtype = tensor.dtype();
  shape = to_dims(tensor.shape());
  data = std::move(tensor);
}

void Node::set(std::string_view key, Attribute attribute) {
  for (auto& [own, old] : attributes) {
    if (own == key) {
      old = std::move(attribute);
      return;
    }
  }
  attributes.emplace_back(key, std::move(attribute));
}

void Node::erase(std::string_view key) {
  std::erase_if(attributes, [&](const auto& entry) { return entry.first == key; });
}

std::vector<BodyId> Node::bodies() const {
  std::vector<BodyId> ids;
  for (const auto& [key, attribute] : attributes) {
    if (const auto* named = std::get_if<Bodies>(&attribute))
      ids.insert(ids.end(), named->ids.begin(), named->ids.end());
  }
  return ids;
}

std::vector<ValueId> Graph::feeds(BodyId body) const {
  std::vector<ValueId> ids = bodies[body].inputs;
  std::erase_if(ids, [&](ValueId id) { return constant(id) != nullptr; });
  return ids;
}

Label Graph::label(const Node& node) const {
  const auto output = std::ranges::find_if(node.outputs, [](ValueId id) { return id != kNone; });
  return {node.name.empty() && output != node.outputs.end() ? values[*output].name : node.name, node.op};
}

ValueId Graph::value_named(std::string_view name) const {
  const auto found = std::ranges::find(values, name, &Value::name);
  return found == values.end() ? kNone : static_cast<ValueId>(found - values.begin());
}

}  // namespace bitwright
