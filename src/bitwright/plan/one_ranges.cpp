#include "bitwright/plan/one_ranges.h"

#include <numeric>

#include "bitwright/numerics/kernels.h"
#include "bitwright/plan/one_rules.h"

namespace bitwright::one {
namespace {

class Ties {
 public:
  explicit Ties(const Graph& graph) : graph_(graph), parent_(graph.values.size()) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  ValueId root(ValueId id) {
    while (parent_[id] != id) id = parent_[id] = parent_[parent_[id]];
    return id;
  }

  /// Pairs the lists from their ends, as a branch does not receive the condition.
  void tie(const std::vector<ValueId>& a, const std::vector<ValueId>& b) {
    for (auto x = a.rbegin(), y = b.rbegin(); x != a.rend() && y != b.rend(); ++x, ++y) {
      if (is_real(*x) && is_real(*y)) parent_[root(*x)] = root(*y);
    }
  }

 private:
  bool is_real(ValueId id) const { return id != kNone && graph_.values[id].dtype == DType::Float32; }

  const Graph& graph_;
  std::vector<ValueId> parent_;
};

}  // namespace

std::vector<std::optional<Range>> tied_ranges(const Graph& graph) {
  Ties ties(graph);
  for (const Node& node : graph.nodes) {
    for (const BodyId body : node.bodies()) {
      ties.tie(node.inputs, graph.bodies[body].inputs);
      ties.tie(node.outputs, graph.bodies[body].outputs);
    }
    if (rule_for(node).value_or(Rule{}).loops) ties.tie(node.inputs, node.outputs);
  }
  std::vector<std::optional<Range>> ranges(graph.values.size());
  for (ValueId id = 0; id < std::ssize(ranges); ++id) {
    const Value& value = graph.values[id];
    const bool constant = value.data.dtype() == DType::Float32;
    const std::optional<Range> own = constant ? extent_of(value.data.values<float>()).range : value.range;
    std::optional<Range>& shared = ranges[ties.root(id)];
    if (own) shared = own->hull(shared.value_or(Range{}));
  }
  for (ValueId id = 0; id < std::ssize(ranges); ++id) ranges[id] = ranges[ties.root(id)];
  return ranges;
}

}  // namespace bitwright::one
