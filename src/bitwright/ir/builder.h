#pragma once

#include <string>
#include <unordered_map>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// Appends values and nodes to a graph, under names that are free. References into the graph's tables do not survive
/// its calls. Nodes added to the middle of a graph reach their place through tidy().
class Builder {
 public:
  explicit Builder(Graph& graph);

  Graph& graph() const { return *graph_; }
  /// Where the following values and nodes go.
  void enter(BodyId body) { body_ = body; }
  BodyId body() const { return body_; }

  /// Reserves `wanted`, with a number after it if it is taken.
  std::string free_name(const std::string& wanted);

  /// Adds `value` to the current body, as `value.name` if that is free.
  ValueId add(Value value);
  /// A value like `model` in type, shape and encoding, named after it.
  ValueId add_like(ValueId model, std::string_view suffix);
  ValueId input(const std::string& name, DType dtype, std::optional<Dims> shape);
  ValueId constant(const std::string& name, Tensor data);

  /// Adds `node` to the current body.
  NodeId add(Node node);
  /// Adds a node with one new output, of a type and shape that are not known yet, and returns that output.
  ValueId op(const std::string& op, std::vector<ValueId> inputs, Attributes attributes = {});

  /// Gives each of two values the other's name.
  void swap_names(ValueId a, ValueId b);

 private:
  Graph* graph_;
  BodyId body_ = kMainBody;
  std::unordered_map<std::string, int> taken_;  ///< With the last number that was put after each.
};

}  // namespace bitwright
