#include "bitwright/runtime/probes.h"

#include <algorithm>
#include <numeric>

#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

thread_local Observation* current_observation = nullptr;

/// Keeps what computes `wanted`, with the If and Loop nodes around it. The main body is left without outputs.
Graph part_that_computes(Graph graph, const std::vector<ValueId>& wanted) {
  graph = sorted(std::move(graph));
  graph.main().outputs.clear();
  const std::vector<Body> before = graph.bodies;
  const auto grew = [&](BodyId body) { return graph.bodies[body].outputs.size() > before[body].outputs.size(); };

  for (const ValueId id : wanted) graph.bodies[graph.values[id].body].outputs.push_back(id);
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.bodies(), grew)) continue;
    std::ranges::remove_copy(node.outputs, std::back_inserter(graph.bodies[node.body].outputs), kNone);
  }
  graph = tidy(std::move(graph));

  for (size_t id = 0; id < before.size(); ++id) {
    std::vector<ValueId>& outputs = graph.bodies[id].outputs;
    outputs.resize(std::min(outputs.size(), before[id].outputs.size()));
  }
  return graph;
}

/// Indices into `probes`, from the value that is computed last to the first.
std::vector<size_t> latest_first(const Graph& graph, const std::vector<ValueId>& probes) {
  const Uses uses(graph);
  std::vector<size_t> order(probes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](size_t i) { return std::pair(uses.producer(probes[i]), i); });
  return order;
}

Node probe_node(const char* op, size_t index, ValueId from, ValueId to) {
  return {.op = op,
          .inputs = {from},
          .outputs = {to},
          .attributes = {{"index", static_cast<int64_t>(index)}},
          .domain = kProbeDomain};
}

void add_in_line(Builder& builder, const std::vector<ValueId>& probes) {
  std::unordered_map<ValueId, ValueId> replacements;
  for (const ValueId id : probes) {
    builder.enter(builder.graph().values[id].body);
    replacements[id] = builder.add_like(id, "_probed");
  }
  replace_reads(builder.graph(), replacements);
  for (size_t index = 0; index < probes.size(); ++index) {
    builder.enter(builder.graph().values[probes[index]].body);
    builder.add(probe_node(kInLineProbeOp, index, probes[index], replacements[probes[index]]));
  }
}

void add_side_branches(Builder& builder, const std::vector<ValueId>& probes) {
  // The runtime orders nodes by a depth-first search that starts at the last node without readers. So in this order
  // each probe runs as soon as its value exists: the value is still in the cache, and is freed early.
  for (const size_t index : latest_first(builder.graph(), probes)) {
    builder.enter(builder.graph().values[probes[index]].body);
    builder.add(probe_node(kProbeOp, index, probes[index], builder.add(Value{.name = "probe"})));
  }
}

}  // namespace

Graph with_probes(Graph graph, const std::vector<ValueId>& probes, bool in_line) {
  graph = part_that_computes(std::move(graph), probes);
  graph.opsets[kProbeDomain] = 1;
  Builder builder(graph);
  graph.main().outputs = {builder.constant("probed", Tensor::scalar(0.0F))};
  (in_line ? add_in_line : add_side_branches)(builder, probes);
  return sorted(std::move(graph));
}

Graph with_probes_and_outputs(Graph graph, const std::vector<ValueId>& probes) {
  graph.opsets[kProbeDomain] = 1;
  Builder builder(graph);
  add_in_line(builder, probes);
  return sorted(std::move(graph));
}

Observation::Observation(const Observer& observer)
    : observer_(&observer), outer_(std::exchange(current_observation, this)) {}

Observation::~Observation() { current_observation = outer_; }

bool Observation::show(const Probed& probed) noexcept {
  Observation* observation = current_observation;
  try {
    if (observation != nullptr) (*observation->observer_)(probed);
    return true;
  } catch (...) {
    observation->failure_ = std::current_exception();
    return false;
  }
}

void Observation::rethrow() const {
  if (failure_) std::rethrow_exception(failure_);
}

}  // namespace bitwright
