#include "bitwright/algorithms/interface.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

struct NamedShape {
  std::string name;
  Shape shape;
};

NamedShape parse_shape(const std::string& text) {
  const auto malformed = [&] {
    return usage_error("'{}' is not an input shape; write NAME=1x3x224x224, with sizes of 1 or more", text);
  };
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos || equals + 1 == text.size()) throw malformed();
  NamedShape result{text.substr(0, equals)};
  for (const std::string& part : split(text.substr(equals + 1), 'x')) {
    const int64_t size = number_in<int64_t>(part).value_or(0);
    if (size < 1) throw malformed();
    result.shape.push_back(size);
  }
  return result;
}

ValueId find_among(const Graph& graph, const std::vector<ValueId>& ids, const std::string& name,
                   std::string_view noun) {
  const auto found = std::ranges::find(ids, name, [&](ValueId id) -> const auto& { return graph.values[id].name; });
  if (found != ids.end()) return *found;
  std::vector<std::string> names;
  names.reserve(ids.size());
  for (const ValueId id : ids) names.push_back(graph.values[id].name);
  throw error("the model has no {} named '{}'{}", noun, name, suggestion(name, names));
}

bool admits(const Dims& dims, const Shape& shape) {
  return std::ranges::equal(dims, shape, [](const Dim& dim, int64_t size) { return dim.size < 0 || dim.size == size; });
}

/// Outputs keep their rank, without which a model is not valid.
void forget_computed_shapes(Graph& graph) {
  const Uses uses(graph);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    std::optional<Dims>& shape = graph.values[id].shape;
    if (!shape || uses.producer(id) == kNone) continue;
    shape = uses.returned(id) ? std::optional(Dims(shape->size())) : std::nullopt;
  }
}

std::vector<ValueId> tensors_named(const Graph& graph, const std::vector<std::string>& names, std::string_view noun) {
  std::vector<ValueId> tensors = graph.feeds();
  std::ranges::copy(graph.main().outputs, std::back_inserter(tensors));
  for (const Node& node : graph.nodes) {
    if (node.body == kMainBody) std::ranges::remove_copy(node.outputs, std::back_inserter(tensors), kNone);
  }
  std::ranges::sort(tensors);
  tensors.erase(std::unique(tensors.begin(), tensors.end()), tensors.end());

  std::vector<ValueId> chosen;
  for (const std::string& name : names) {
    const ValueId id = find_among(graph, tensors, name, "tensor");
    if (std::ranges::count(chosen, id) > 0) throw usage_error("{} '{}' is named twice; name it once", noun, name);
    chosen.push_back(id);
  }
  return chosen;
}

}  // namespace

Graph with_input_shapes(Graph graph, const std::vector<std::string>& shapes) {
  bool changed = false;
  for (const std::string& text : shapes) {
    const auto [name, shape] = parse_shape(text);
    Value& input = graph.values[find_among(graph, graph.feeds(), name, "input")];
    if (input.shape && !admits(*input.shape, shape)) {
      throw error("input '{}' has the shape {}, which {} does not fit; only sizes that are not fixed can be chosen",
                  name, to_text(*input.shape), to_text(shape));
    }
    changed = changed || input.static_shape() != shape;
    input.shape = to_dims(shape);
  }
  if (changed) forget_computed_shapes(graph);
  return graph;
}

Graph cut_at(Graph graph, const std::vector<std::string>& outputs) {
  if (outputs.empty()) return graph;
  std::vector<ValueId> chosen = tensors_named(graph, outputs, "output");
  return with_outputs(std::move(graph), std::move(chosen));
}

Graph start_at(Graph graph, const std::vector<std::string>& inputs) {
  if (inputs.empty()) return graph;
  const std::vector<ValueId> chosen = tensors_named(graph, inputs, "input");
  const std::vector<ValueId> before = graph.feeds();
  Builder builder(graph);
  for (const ValueId id : chosen) {
    if (graph.values[id].dtype == DType::Unknown) {
      throw error("the type of '{}' is not known, so it cannot be an input", graph.values[id].name);
    }
    // Its producer may have other outputs that are still needed.
    const ValueId unread = builder.add_like(id, "_unread");
    for (Node& node : graph.nodes) std::ranges::replace(node.outputs, id, unread);
  }
  graph.main().inputs = chosen;
  graph = tidy(std::move(graph));
  const Uses uses(graph);
  for (const ValueId id : before) {
    if (!uses.used(id) || std::ranges::count(chosen, id) > 0) continue;
    throw error("the outputs also need '{}'; name it among the inputs, or cut the model elsewhere",
                graph.values[id].name);
  }
  return graph;
}

}  // namespace bitwright
