// Copying one graph into a trace.
#include <algorithm>
#include <set>

#include "bitwright/base/text.h"
#include "bitwright/nn/trace.h"

namespace bitwright::nn {
namespace {

using Places = std::map<ValueId, ValueId>;

void place_inputs(const std::vector<ValueId>& feeds, const Terms& inputs, Places& places) {
  if (feeds.size() != inputs.size()) {
    throw error("it takes {}, and was given {}", counted(feeds.size(), "input"), inputs.size());
  }
  for (size_t i = 0; i < feeds.size(); ++i) places[feeds[i]] = inputs[i].id;
}

/// Gives the outputs. `places` holds the values that are there already.
Terms copy_into(Builder& builder, const Graph& source, Places places) {
  Graph& graph = builder.graph();
  for (const auto& [domain, version] : source.opsets) graph.opsets[domain] = std::max(graph.opsets[domain], version);
  const auto body_of = [offset = static_cast<BodyId>(graph.bodies.size() - 1)](BodyId body) {
    return body == kMainBody ? kMainBody : body + offset;
  };
  const auto moved = [&](std::vector<ValueId> ids) {
    for (ValueId& id : ids) {
      if (id == kNone) continue;
      const auto [place, is_new] = places.try_emplace(id);
      if (is_new) {
        place->second = builder.add(source.values[id]);
        graph.values.back().body = body_of(source.values[id].body);
      }
      id = place->second;
    }
    return ids;
  };

  for (Body body : std::span(source.bodies).subspan(1)) {
    body.inputs = moved(body.inputs);
    body.outputs = moved(body.outputs);
    graph.bodies.push_back(std::move(body));
  }
  // Values come first, so that no node's name takes that of a later value.
  for (const Node& node : source.nodes) {
    moved(node.inputs);
    moved(node.outputs);
  }
  // The runtime refuses two nodes with one name.
  std::set<std::string> names;
  for (const Node& node : graph.nodes) names.insert(node.name);
  for (Node node : source.nodes) {
    if (node.op.empty()) continue;
    node.inputs = moved(node.inputs);
    node.outputs = moved(node.outputs);
    node.body = body_of(node.body);
    for (auto& [key, attribute] : node.attributes) {
      if (auto* bodies = std::get_if<Bodies>(&attribute)) {
        for (BodyId& id : bodies->ids) id = body_of(id);
      }
    }
    while (!node.name.empty() && !names.insert(node.name).second) node.name = builder.free_name(node.name);
    if (!node.name.empty()) builder.free_name(node.name);
    graph.nodes.push_back(std::move(node));
  }
  Terms outputs;
  for (const ValueId id : moved(source.main().outputs)) outputs.push_back({&builder, id});
  return outputs;
}

}  // namespace

Terms Trace::splice(const Graph& graph, const Terms& inputs) {
  Places places;
  place_inputs(graph.feeds(), inputs, places);
  return copy_into(builder_, graph, std::move(places));
}

Terms Trace::splice(const Traced& traced, const Terms& inputs) {
  Places places;
  for (const auto& [parameter, value] : traced.reads) {
    // A constant may have been rewritten, and is copied as it is.
    if (traced.graph.constant(value) == nullptr) places[value] = read(parameter).id;
  }
  if (traced.seed != kNone) places[traced.seed] = seed().id;
  std::vector<ValueId> feeds = traced.graph.feeds();
  std::erase_if(feeds, [&](ValueId id) { return places.contains(id); });
  place_inputs(feeds, inputs, places);

  Terms outputs = copy_into(builder_, traced.graph, std::move(places));
  const size_t own = outputs.size() - traced.updated.size();
  for (size_t i = 0; i < traced.updated.size(); ++i) update(traced.updated[i], outputs[own + i]);
  outputs.resize(own);
  return outputs;
}

}  // namespace bitwright::nn
