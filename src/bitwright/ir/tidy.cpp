#include "bitwright/ir/tidy.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

/// For each node, the nodes that must come before it: its inputs' producers, and all that its bodies hold and return.
class Dependencies {
 public:
  explicit Dependencies(const Graph& graph) : graph_(&graph), uses_(graph), members_(graph.bodies.size()) {
    for (NodeId id = 0; id < graph.node_count(); ++id) {
      if (!graph.nodes[id].op.empty()) members_[graph.nodes[id].body].push_back(id);
    }
  }

  const std::vector<NodeId>& members(BodyId body) const { return members_[body]; }

  std::vector<NodeId> producers(const std::vector<ValueId>& values) const {
    std::vector<NodeId> nodes;
    for (const ValueId value : values) {
      if (value != kNone && uses_.producer(value) != kNone) nodes.push_back(uses_.producer(value));
    }
    return nodes;
  }

  /// With `whole_bodies` false, only what the bodies' outputs need.
  std::vector<NodeId> of(NodeId id, bool whole_bodies) const {
    const Node& node = graph_->nodes[id];
    std::vector<NodeId> nodes = producers(node.inputs);
    for (const BodyId body : node.bodies()) {
      if (whole_bodies) nodes.insert(nodes.end(), members_[body].begin(), members_[body].end());
      const std::vector<NodeId> last = producers(graph_->bodies[body].outputs);
      nodes.insert(nodes.end(), last.begin(), last.end());
    }
    return nodes;
  }

 private:
  const Graph* graph_;
  Uses uses_;
  std::vector<std::vector<NodeId>> members_;
};

/// The nodes reachable from `roots`, each after its dependencies. It keeps its own stack, as chains can be long.
std::vector<NodeId> post_order(const Graph& graph, const Dependencies& dependencies, std::vector<NodeId> roots,
                               bool whole_bodies) {
  enum class Mark : uint8_t { New, Open, Done };
  struct Frame {
    NodeId node;
    std::vector<NodeId> before;
    size_t next = 0;
  };
  std::vector<Mark> marks(graph.nodes.size(), Mark::New);
  std::vector<NodeId> order;
  std::vector<Frame> stack{{kNone, std::move(roots)}};
  while (!stack.empty()) {
    Frame& frame = stack.back();
    if (frame.next == frame.before.size()) {
      if (frame.node != kNone) {
        marks[frame.node] = Mark::Done;
        order.push_back(frame.node);
      }
      stack.pop_back();
      continue;
    }
    const NodeId id = frame.before[frame.next++];
    if (marks[id] == Mark::Open) {
      throw error("node '{}' depends on its own output; export the model again", graph.label(graph.nodes[id]).name);
    }
    if (marks[id] == Mark::New) {
      marks[id] = Mark::Open;
      stack.push_back({id, dependencies.of(id, whole_bodies)});
    }
  }
  return order;
}

void require_shallow(const Graph& graph) {
  std::vector<int> depth(graph.bodies.size(), 0);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    for (const BodyId body : node->bodies()) {
      depth[body] = std::max(depth[body], depth[node->body] + 1);
      if (depth[body] > kMaxNesting) throw error("its subgraphs nest deeper than the limit of {}", kMaxNesting);
    }
  }
}

}  // namespace

Graph sorted(Graph graph) {
  const Dependencies dependencies(graph);
  std::vector<NodeId> roots;
  for (BodyId body = 0; body < std::ssize(graph.bodies); ++body) {
    roots.insert(roots.end(), dependencies.members(body).begin(), dependencies.members(body).end());
  }
  std::vector<Node> nodes;
  for (const NodeId id : post_order(graph, dependencies, roots, true)) nodes.push_back(std::move(graph.nodes[id]));
  graph.nodes = std::move(nodes);
  require_shallow(graph);
  return graph;
}

Graph tidy(Graph graph) {
  const Dependencies dependencies(graph);
  std::vector<ValueId> results;
  for (const Body& body : graph.bodies) {
    if (body.entry || &body == &graph.main()) results.insert(results.end(), body.outputs.begin(), body.outputs.end());
  }
  std::vector<NodeId> roots = dependencies.producers(results);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!graph.nodes[id].op.empty() && graph.nodes[id].outputs.empty()) roots.push_back(id);
  }
  std::vector<bool> live(graph.nodes.size());
  for (const NodeId id : post_order(graph, dependencies, roots, false)) live[id] = true;

  std::vector<bool> called(graph.bodies.size());
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!live[id]) graph.nodes[id].remove();
    for (const BodyId body : graph.nodes[id].bodies()) called[body] = true;
  }
  for (size_t id = 1; id < graph.bodies.size(); ++id) {
    if (!called[id] && !graph.bodies[id].entry) graph.bodies[id] = Body{};
  }

  const Uses uses(graph);
  std::erase_if(graph.main().inputs, [&](ValueId id) { return graph.values[id].data && !uses.used(id); });
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!uses.used(id)) graph.values[id].data = {};
  }
  return sorted(std::move(graph));
}

void replace_reads(Graph& graph, const std::unordered_map<ValueId, ValueId>& replacements) {
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) {
      for (auto found = replacements.find(input); found != replacements.end(); found = replacements.find(input)) {
        input = found->second;
      }
    }
  }
}

Graph with_outputs(Graph graph, std::vector<ValueId> outputs) {
  graph.main().outputs = std::move(outputs);
  graph = tidy(std::move(graph));
  const Uses uses(graph);
  std::erase_if(graph.main().inputs, [&](ValueId id) { return !uses.used(id); });
  return graph;
}

}  // namespace bitwright
