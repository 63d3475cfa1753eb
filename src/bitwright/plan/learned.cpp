#include "bitwright/plan/learned.h"

#include <set>

#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/ir/split_constants.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

Tensor clipped(const Tensor& codes, const Scheme& scheme, Range limits) {
  if (limits.min <= static_cast<float>(scheme.lowest()) && limits.max >= static_cast<float>(scheme.highest())) {
    return codes;
  }
  std::vector<float> values = codes.to_vector<float>();
  for (float& value : values) value = std::min(std::max(value, limits.min), limits.max);
  return Tensor(codes.shape(), std::move(values)).cast(codes.dtype());
}

bool join_twins(Graph& graph) {
  const Uses uses(graph);
  std::unordered_map<ValueId, ValueId> replacements;
  std::map<std::pair<ValueId, BodyId>, std::vector<const Node*>> seen;
  for (const Node& node : graph.nodes) {
    if (!is_rounding(node)) continue;
    std::vector<const Node*>& others = seen[{node.inputs[0], node.body}];
    const auto twin = std::ranges::find(others, node.attributes, &Node::attributes);
    if (twin == others.end()) {
      others.push_back(&node);
    } else if (!uses.readers(node.outputs[0]).empty()) {
      replacements[node.outputs[0]] = (*twin)->outputs[0];
    }
  }
  replace_reads(graph, replacements);
  return !replacements.empty();
}

/// One round of merging, in which no node takes part twice.
class Merger {
 public:
  Merger(Graph& graph, const Format& format, bool with_clamps)
      : graph_(graph), format_(format), with_clamps_(with_clamps), uses_(graph) {}

  bool take_earlier() {
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      Node& node = graph_.nodes[id];
      if (!is_rounding(node) || uses_.only_reader(node.inputs[0]) != id) continue;
      const NodeId before = uses_.producer(node.inputs[0]);
      if (!take(id, before)) continue;
      node.inputs[0] = graph_.nodes[before].inputs[0];
      graph_.nodes[before].remove();
    }
    return !merged_.empty();
  }

  /// A limit between two steps moves to the nearer, which a model's output should not show.
  bool take_later() {
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      Node& node = graph_.nodes[id];
      const NodeId after = is_rounding(node) ? uses_.only_reader(node.outputs[0]) : kNone;
      if (after == kNone || graph_.nodes[after].outputs.size() != 1 || graph_.nodes[after].outputs[0] == kNone)
        continue;
      const bool is_rectifier = format_.traits(graph_, graph_.nodes[after]).clamp == Range{0, Range::kInfinity};
      if ((!is_rectifier && uses_.returned(graph_.nodes[after].outputs[0])) || !take(id, after)) continue;
      node.outputs = graph_.nodes[after].outputs;
      graph_.nodes[after].remove();
    }
    return !merged_.empty();
  }

 private:
  /// Narrows a rounding to the limits of a neighbour, if that does nothing else.
  bool take(NodeId id, NodeId other) {
    if (other == kNone || merged_.contains(id) || merged_.contains(other)) return false;
    const Node& neighbour = graph_.nodes[other];
    const Encoding encoding = rounding_encoding(graph_.nodes[id]);
    const Traits traits = format_.traits(graph_, neighbour);
    const bool is_alike = is_rounding(neighbour) && rounding_encoding(neighbour).scale == encoding.scale;
    if (encoding.scale.size() != 1 || !(is_alike || (with_clamps_ && traits.kind == OpKind::Clamp))) return false;
    const float scale = encoding.scale[0];
    const Range steps = in_steps(is_alike ? rounding_limits(neighbour) : traits.clamp, scale);
    const Range both = rounding_limits(graph_.nodes[id]).intersection({steps.min * scale, steps.max * scale});
    if (both.empty()) return false;
    set_rounding(graph_.nodes[id], encoding, both);
    merged_.insert({id, other});
    return true;
  }

  Graph& graph_;
  const Format& format_;
  bool with_clamps_;
  Uses uses_;
  std::set<NodeId> merged_;
};

/// The encodings of `scheme` with the scale of `stored`, the most wanted first. The last has the most room.
std::vector<Encoding> placings(const Encoding& stored, const Scheme& scheme, Range range, bool from_lowest) {
  const Scheme all = Scheme::of(scheme.type);
  if (scheme.symmetric) return {{all, stored.scale, encode(scheme, {range}).zero_point}};
  std::vector<Encoding> found;
  const int64_t own = stored.zero_point[0] - stored.scheme.lowest() + all.lowest();
  if (!from_lowest && own <= all.highest()) found.push_back({all, stored.scale, {own}});
  const int64_t lowest = all.lowest() - std::llround(in_steps(range, stored.scale[0]).min);
  if (lowest <= all.highest()) found.push_back({all, stored.scale, {lowest}});
  return found;
}

}  // namespace

void Learned::take(Node& node, ValueId from, const Encoding& encoding, Range codes) {
  const ValueId to = node.outputs.at(0);
  if (!std::ranges::all_of(encoding.scale, [](float scale) { return std::isfinite(scale) && scale > 0; })) {
    throw error("the scale of '{}' is not a positive, finite number; was the model exported before it saw any data?",
                graph.values[to].name);
  }
  const Scheme& scheme = encoding.scheme;
  codes = codes.intersection({static_cast<float>(scheme.lowest()), static_cast<float>(scheme.highest())});
  if (const Tensor* data = graph.constant(from)) {
    const bool is_real = is_float(data->dtype());
    const Tensor held = is_real ? quantize(data->cast(DType::Float32), encoding) : *data;
    graph.values[to].set_data(spilled(dequantize(clipped(held, scheme, codes), encoding)));
    if (bits_of(scheme.type) <= 16) grids[to] = encoding;
    // The constant goes by the name that its model gave it.
    const auto returns = [&](const Body& body) {
      return std::ranges::count(body.outputs, from) + std::ranges::count(body.outputs, to) > 0;
    };
    if (std::ranges::none_of(graph.bodies, returns)) {
      std::swap(graph.values[from].name, graph.values[to].name);
      std::swap(graph.values[from].stored_name, graph.values[to].stored_name);
    }
    rounds_constants = rounds_constants || is_real;
    return node.remove();
  }
  Range limits;
  for (size_t i = 0; i < encoding.scale.size(); ++i) {
    const auto zero = static_cast<float>(encoding.zero_point[i]);
    limits = limits.hull({(codes.min - zero) * encoding.scale[i], (codes.max - zero) * encoding.scale[i]});
  }
  const BodyId body = node.body;
  node = rounding(from, to, encoding, limits);
  node.body = body;
}

void Learned::split_constants() {
  const std::vector<Node> before = graph.nodes;
  graph = split_shared_constants(std::move(graph));
  for (size_t id = 0; id < before.size(); ++id) {
    for (size_t i = 0; i < before[id].inputs.size(); ++i) {
      const auto grid = grids.find(before[id].inputs[i]);
      if (grid != grids.end()) grids.emplace(graph.nodes[id].inputs[i], grid->second);
    }
  }
}

Graph merge_roundings(Graph graph, const Format& format, bool with_clamps) {
  while (join_twins(graph) || Merger(graph, format, with_clamps).take_earlier() ||
         Merger(graph, format, with_clamps).take_later()) {
    graph = tidy(std::move(graph));
  }
  return graph;
}

bool needs_clamp(const Encoding& encoding, Range limits, Range incoming) {
  const Range wanted = in_steps(limits, encoding.scale.at(0));
  return wanted.hull(encoding.steps().intersection(in_steps(incoming, encoding.scale[0]))) != wanted;
}

bool hold_roundings(Learned& learned, const Format& format, const Scheme& scheme, bool from_lowest) {
  Graph& graph = learned.graph;
  const std::vector<Range> limits = value_limits(graph, format);
  const std::vector<NodeId> last = last_roundings(graph, format);
  bool unchanged = true;
  for (Node& node : graph.nodes) {
    if (!is_rounding(node)) continue;
    const Encoding stored = rounding_encoding(node);
    const ValueId input = node.inputs[0];
    const Range range = limits[node.outputs[0]].hull({0, 0});
    std::vector<Encoding> found;
    if (stored.scale.size() == 1) found = placings(stored, scheme, range, from_lowest);
    if (last[input] != kNone) found.insert(found.begin(), rounding_encoding(graph.nodes[last[input]]));
    std::erase_if(found, [&](const Encoding& own) { return own.scale != stored.scale || !reaches(own, range); });

    const auto free = std::ranges::find_if(
        found, [&](const Encoding& own) { return !needs_clamp(own, rounding_limits(node), limits[input]); });
    if (found.empty()) {
      const std::string reason = stored.scale.size() > 1
                                     ? "an activation can have only one scale"
                                     : fmt::format("{}{} activations cannot hold their steps",
                                                   scheme.symmetric ? "symmetric " : "", to_text(scheme.type));
      learned.ledger.lost[reason].push_back(graph.values[input].name);
    } else {
      ++learned.ledger.activations;
    }
    const Encoding held = found.empty() ? encode(scheme, {range}) : *(free != found.end() ? free : found.end() - 1);
    unchanged = unchanged && held.same_meaning(stored);
    set_rounding(node, held, rounding_limits(node));
  }
  return unchanged;
}

}  // namespace bitwright
