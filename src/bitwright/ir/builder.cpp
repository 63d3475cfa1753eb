#include "bitwright/ir/builder.h"

#include "bitwright/base/text.h"

namespace bitwright {

Builder::Builder(Graph& graph) : graph_(&graph) {
  taken_.reserve(graph.values.size());
  for (const Value& value : graph.values) taken_.emplace(value.name, 0);
}

std::string Builder::free_name(const std::string& wanted) {
  std::string name = wanted.empty() ? "value" : wanted;
  const std::string stem = name;
  while (!taken_.emplace(name, 0).second) name = fmt::format("{}_{}", stem, ++taken_[stem]);
  return name;
}

ValueId Builder::add(Value value) {
  value.name = free_name(value.name);
  value.body = body_;
  graph_->values.push_back(std::move(value));
  return static_cast<ValueId>(graph_->values.size() - 1);
}

ValueId Builder::add_like(ValueId model, std::string_view suffix) {
  const Value& like = graph_->values[model];
  return add(Value{
      .name = like.name + std::string(suffix), .dtype = like.dtype, .shape = like.shape, .encoding = like.encoding});
}

ValueId Builder::input(const std::string& name, DType dtype, std::optional<Dims> shape) {
  const ValueId id = add(Value{.name = name, .dtype = dtype, .shape = std::move(shape)});
  graph_->bodies[body_].inputs.push_back(id);
  return id;
}

ValueId Builder::constant(const std::string& name, Tensor data) {
  Value value{.name = name};
  value.set_data(std::move(data));
  return add(std::move(value));
}

NodeId Builder::add(Node node) {
  node.body = body_;
  graph_->nodes.push_back(std::move(node));
  return graph_->node_count() - 1;
}

ValueId Builder::op(const std::string& op, std::vector<ValueId> inputs, Attributes attributes) {
  const ValueId output = add(Value{.name = lower_case(op)});
  add(Node{.op = op, .inputs = std::move(inputs), .outputs = {output}, .attributes = std::move(attributes)});
  return output;
}

void Builder::swap_names(ValueId a, ValueId b) {
  std::swap(graph_->values[a].name, graph_->values[b].name);
  std::swap(graph_->values[a].stored_name, graph_->values[b].stored_name);
}

}  // namespace bitwright
