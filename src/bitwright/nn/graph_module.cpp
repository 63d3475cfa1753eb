#include "bitwright/nn/graph_module.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/nn/checks.h"
#include "bitwright/nn/opaque_branches.h"
#include "bitwright/nn/sites.h"
#include "bitwright/nn/trace.h"
#include "bitwright/train/ops.h"
#include "bitwright/train/rebatch.h"

namespace bitwright::nn {
namespace {

/// The share of the old statistics in the new ones.
float inertia_of(const Node& norm) { return norm.get("momentum", 0.9F); }

bool has_statistics(const Graph& graph, const Node& node) {
  const auto is_stored = [&](ValueId id) { return graph.constant(id) && graph.values[id].dtype == DType::Float32; };
  return node.is("BatchNormalization") && node.body == kMainBody && node.outputs.size() == 1 &&
         is_stored(node.input(3)) && is_stored(node.input(4));
}

/// Nothing for another node, and for a Dropout that is always on or whose mask is used.
std::optional<float> dropout_rate(const Graph& graph, const Node& node) {
  if (!node.is("Dropout") || node.body != kMainBody || node.input(2) != kNone || node.outputs.size() != 1) return {};
  if (node.input(1) == kNone) return 0.5F;
  const Tensor* rate = graph.constant(node.input(1));
  return rate != nullptr ? std::optional(rate->to_vector<float>().at(0)) : std::nullopt;
}

/// The node that was added last takes the name and the first output of another, which goes.
void supersede(Graph& graph, NodeId id) {
  graph.nodes.back().name = graph.nodes[id].name;
  graph.nodes.back().outputs[0] = graph.nodes[id].outputs[0];
  graph.nodes[id].remove();
}

/// Appends the new mean and variance to the graph's outputs.
void train_norm(Builder& builder, NodeId id) {
  const Node node = builder.graph().nodes[id];
  const auto input = [&](int index) { return Term{&builder, node.inputs[index]}; };
  const auto batch = training::batch_norm(input(0), input(1), input(2), node.get("epsilon", 1e-5F));
  supersede(builder.graph(), id);
  for (const auto& [running, own] : {std::pair{input(3), batch.mean}, std::pair{input(4), batch.variance}}) {
    const Term moved = running + (own - running) * (1 - inertia_of(node));
    builder.graph().main().outputs.push_back(moved.id);
  }
}

/// Throws unless `given` fits `declared` in all but its size on axis 0. Returns whether that differs.
bool has_other_batch(const Value& given, const Value& declared) {
  if (!given.shape || !declared.shape) return false;
  const auto fits = [](const Dim& a, const Dim& b) { return a.size < 0 || b.size < 0 || a.size == b.size; };
  const int first = std::min(given.rank(), 1);
  if (given.rank() != declared.rank() ||
      !std::equal(given.shape->begin() + first, given.shape->end(), declared.shape->begin() + first, fits)) {
    throw error("the input '{}' has the shape {}, which {} does not fit", declared.name, to_text(*declared.shape),
                to_text(*given.shape));
  }
  return given.rank() > 0 && !fits(given.shape->front(), declared.shape->front());
}

}  // namespace

GraphModule::GraphModule(std::string type, Graph graph, const std::vector<ValueId>& learned, bool freeze_statistics)
    : Module(std::move(type)),
      graph_(with_opaque_branches(std::move(graph))),
      state_(learned),
      freeze_statistics_(freeze_statistics) {
  for (const ValueId id : learned) {
    add_parameter(graph_.values[id].name, std::make_shared<Parameter>(graph_.values[id].data));
  }
  Graph names;
  Builder namer(names);
  for (Node& node : graph_.nodes) {
    node.name = namer.free_name(graph_.label(node).name);
    if (!has_statistics(graph_, node)) continue;
    for (const ValueId id : {node.inputs[3], node.inputs[4]}) {
      if (std::ranges::count(state_, id) > 0) continue;
      state_.push_back(id);
      add_buffer(graph_.values[id].name, std::make_shared<Parameter>(graph_.values[id].data, false));
    }
  }
}

std::vector<Value> GraphModule::inputs() const {
  std::vector<Value> values;
  for (const ValueId id : graph_.feeds()) values.push_back(graph_.values[id]);
  return values;
}

Terms GraphModule::forward(Trace& trace, const Terms& inputs) {
  Builder& builder = trace.builder();
  const NodeId first = builder.graph().node_count();
  Terms outputs = emit_for_batch(trace, inputs);
  // The trace would name them after their ops, as many files name their own nodes.
  for (Node& node : std::span(builder.graph().nodes).subspan(first)) {
    if (node.name.empty()) node.name = builder.free_name("added");
  }
  return outputs;
}

Terms GraphModule::emit_for_batch(Trace& trace, Terms inputs) {
  const std::vector<ValueId> feeds = graph_.feeds();
  if (inputs.size() != feeds.size()) throw error("it takes {}, not {}", counted(feeds.size(), "input"), inputs.size());
  std::vector<Value> given;
  std::vector<ValueId> batched;
  for (size_t i = 0; i < feeds.size(); ++i) {
    const Value& declared = graph_.values[feeds[i]];
    inputs[i] = as_declared(trace, inputs[i], declared);
    const Value& own = given.emplace_back(trace.describe(inputs[i]));
    if (has_other_batch(own, declared)) batched.push_back(feeds[i]);
  }
  if (batched.empty()) return emit(trace, graph_, inputs, !freeze_statistics_);

  if (!std::exchange(tried_rebatching_, true)) {
    std::vector<Value> trial = given;
    for (size_t i = 0; i < feeds.size(); ++i) {
      if (!trial[i].static_shape()) throw error("the size of '{}' is not known", graph_.values[feeds[i]].name);
      if (std::ranges::count(batched, feeds[i]) > 0) trial[i].shape->front() = graph_.values[feeds[i]].shape->front();
    }
    rebatched_ = training::rebatched(graph_, batched, trial);
  }
  return rebatched_ ? emit(trace, *rebatched_, inputs, !freeze_statistics_) : emit_in_shares(trace, inputs, given);
}

Terms GraphModule::emit(Trace& trace, Graph graph, Terms inputs, bool batch_statistics) const {
  const size_t output_count = graph.main().outputs.size();
  std::vector<ParameterPtr> updated;
  Builder builder(graph);
  for (NodeId id = 0, count = graph.node_count(); id < count; ++id) {
    const Node node = graph.nodes[id];
    if (const std::optional<float> rate = dropout_rate(graph, node)) {
      const Term x{&builder, node.inputs[0]};
      if (trace.training() && *rate > 0) {
        inputs.push_back(trace.seed());
        training::dropout(x, *rate, {&builder, builder.input("seed", DType::Int64, Dims{})});
      } else {
        training::op("Identity", {x});
      }
      supersede(graph, id);
    } else if (trace.training() && batch_statistics && has_statistics(graph, node) && inertia_of(node) < 1) {
      train_norm(builder, id);
      for (const int i : {3, 4}) updated.push_back(parameter(graph.values[node.inputs[i]].name));
    }
  }
  for (const ValueId id : state_) {
    graph.values[id].data = {};
    graph.main().inputs.push_back(id);
    inputs.push_back(trace.read(parameter(graph.values[id].name)));
  }
  Terms outputs = trace.splice(sorted(std::move(graph)), inputs);
  for (size_t i = 0; i < updated.size(); ++i) trace.update(updated[i], outputs[output_count + i]);
  outputs.resize(output_count);
  return outputs;
}

Terms GraphModule::emit_in_shares(Trace& trace, const Terms& inputs, const std::vector<Value>& given) const {
  std::vector<Terms> shares;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& declared = graph_.values[graph_.feeds()[i]];
    if (!has_other_batch(given[i], declared)) continue;
    const int64_t size = given[i].shape->front().size;
    const int64_t fixed = std::max<int64_t>(declared.shape->front().size, 1);
    if (shares.empty()) shares.assign(size / fixed, inputs);
    if (shares.empty() || std::ssize(shares) * fixed != size) {
      throw error("it runs only on {} of '{}' at a time, and cannot split {} evenly with the other inputs", fixed,
                  declared.name, size);
    }
    const Terms parts = training::op_with_outputs(shares.size(), "Split", {inputs[i]}, {{"num_outputs", size / fixed}});
    for (size_t share = 0; share < parts.size(); ++share) shares[share][i] = parts[share];
  }
  std::vector<Terms> results(graph_.main().outputs.size());
  for (size_t share = 0; share < shares.size(); ++share) {
    Graph copy = graph_;
    for (Node& node : copy.nodes) node.name += share > 0 ? fmt::format("{}{}", kShareMark, share) : "";
    const Terms own = emit(trace, std::move(copy), shares[share], false);
    for (size_t i = 0; i < own.size(); ++i) {
      const bool is_scalar = graph_.values[graph_.main().outputs[i]].rank() == 0;
      results[i].push_back(is_scalar ? training::op("Unsqueeze", {own[i], own[i].integers({0})}) : own[i]);
    }
  }
  Terms outputs;
  for (const Terms& parts : results) outputs.push_back(training::concat(parts));
  return outputs;
}

}  // namespace bitwright::nn
