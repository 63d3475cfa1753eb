#include "bitwright/plan/unreached.h"

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

struct Caller {
  const Node* node = nullptr;
  std::string attribute;
};

std::vector<Caller> callers_of(const Graph& graph) {
  std::vector<Caller> callers(graph.bodies.size());
  for (const Node& node : graph.nodes) {
    for (const auto& [key, attribute] : node.attributes) {
      const auto* bodies = std::get_if<Bodies>(&attribute);
      if (bodies == nullptr) continue;
      for (const BodyId body : bodies->ids) callers[body] = {&node, key};
    }
  }
  return callers;
}

}  // namespace

std::vector<std::string> unreached_bodies(const Graph& graph, const Stats& stats) {
  const std::vector<Caller> callers = callers_of(graph);
  std::vector<bool> reached(callers.size());
  const auto is_unreached = [&](BodyId body) { return callers[body].node != nullptr && !reached[body]; };
  for (const Value& value : graph.values) {
    const auto found = stats.values.find(value.name);
    if (found == stats.values.end() || found->second.count == 0) continue;
    for (BodyId body = value.body; is_unreached(body); body = callers[body].node->body) reached[body] = true;
  }

  std::vector<std::string> names(callers.size());
  for (BodyId own = 0; own < std::ssize(names); ++own) {
    // The steps are counted, as a TFLite subgraph may call itself.
    BodyId body = own;
    for (BodyId steps = 0; is_unreached(body) && steps < std::ssize(names); ++steps) {
      const auto& [node, attribute] = callers[body];
      names[own] = fmt::format("the {} of {} '{}'", attribute, node->op, graph.label(*node).name);
      body = node->body;
    }
    if (is_further_signature(graph, body) && callers[body].node == nullptr) {
      names[own] = fmt::format("the signature '{}'", graph.bodies[body].name);
    }
  }
  return names;
}

}  // namespace bitwright
