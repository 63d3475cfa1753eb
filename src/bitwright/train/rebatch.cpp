#include "bitwright/train/rebatch.h"

#include <algorithm>

#include "bitwright/base/error.h"
#include "bitwright/base/random.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/runtime/training_kernels.h"
#include "bitwright/train/ops.h"
#include "bitwright/train/step.h"

namespace bitwright::training {
namespace {

using Ints = std::vector<int64_t>;

/// By value: whether its elements follow from a batched input.
std::vector<bool> batched_values(const Graph& graph, const std::vector<ValueId>& inputs) {
  std::vector<bool> batched(graph.values.size());
  for (const ValueId id : inputs) batched[id] = true;
  for (const Node& node : graph.nodes) {
    const bool reads = std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNone && batched[id]; });
    if (node.is("Shape") || node.is("Size") || (!reads && node.bodies().empty())) continue;
    for (const ValueId id : node.outputs) {
      if (id != kNone) batched[id] = true;
    }
  }
  return batched;
}

Ints integers_of(Term x) { return x && x.value().data ? x.value().data.to_vector<int64_t>() : Ints{}; }

/// Negative unless it is known.
int64_t leading_size(Term x) { return x.rank() > 0 ? x.value().shape->front().size : -1; }

/// The size of `x` on axis 0 at run time, and then `rest`.
Term batch_and(Term x, Ints rest) {
  return concat({op("Shape", {x}, {{"end", int64_t{1}}}), x.integers(std::move(rest))});
}

/// The first size is left to the runtime, also where the batch is only a factor of it.
void mend_reshape(std::vector<Term>& inputs, Term output) {
  Ints sizes = integers_of(inputs[1]);
  if (sizes.empty() || sizes[0] <= 0) return;
  if (const auto known = output.value().static_shape()) sizes = *known;
  const bool has_open = std::ranges::count(sizes, -1) > 0;
  sizes[0] = -1;
  inputs[1] = has_open ? batch_and(inputs[0], {sizes.begin() + 1, sizes.end()}) : output.integers(sizes);
}

void mend_resize(std::vector<Term>& inputs) {
  const Ints sizes = inputs.size() > 3 ? integers_of(inputs[3]) : Ints{};
  if (!sizes.empty()) inputs[3] = batch_and(inputs[0], {sizes.begin() + 1, sizes.end()});
}

/// A slice that takes all of axis 0 goes on doing so.
void mend_slice(std::vector<Term>& inputs) {
  Ints ends = integers_of(inputs[2]);
  const Ints axes = inputs.size() > 3 && inputs[3] ? integers_of(inputs[3]) : Ints{0};
  const auto index = std::ranges::find(axes, 0) - axes.begin();
  if (index >= std::ssize(axes) || index >= std::ssize(ends) || ends[index] != leading_size(inputs[0])) return;
  ends[index] = INT64_MAX;
  inputs[2] = inputs[0].integers(ends);
}

/// A part that is the same for every sample, such as a class token, is repeated.
void mend_concat(std::vector<Term>& inputs, Term model, const std::vector<bool>& batched) {
  for (Term& part : inputs) {
    if (batched[part.id] || leading_size(part) != 1) continue;
    part = op("Expand", {part, batch_and(model, Ints(part.rank() - 1, 1))});
  }
}

void mend(Builder& builder, NodeId id, const std::vector<bool>& batched) {
  const Node node = builder.graph().nodes[id];
  std::vector<Term> inputs;
  for (const ValueId input : node.inputs) inputs.push_back({&builder, input});
  const auto first = std::ranges::find_if(inputs, [&](Term x) { return x && batched[x.id]; });
  if (first == inputs.end()) return;
  builder.enter(node.body);
  if (node.is("Reshape")) mend_reshape(inputs, {&builder, node.outputs[0]});
  if (node.is("Resize") && node.find<Ints>("axes") == nullptr) mend_resize(inputs);
  if (node.is("Slice")) mend_slice(inputs);
  const auto axis = node.get<int64_t>("axis");
  if (node.is("Concat") && axis != 0 && axis != -first->rank()) mend_concat(inputs, *first, batched);
  std::ranges::transform(inputs, builder.graph().nodes[id].inputs.begin(), &Term::id);
}

Graph with_open_batch(Graph graph, const std::vector<ValueId>& inputs, const std::vector<bool>& batched) {
  graph = with_shapes(std::move(graph));
  Builder builder(graph);
  for (NodeId id = 0, count = graph.node_count(); id < count; ++id) mend(builder, id, batched);
  std::vector<bool> is_input(graph.values.size());
  for (const ValueId id : graph.main().inputs) is_input[id] = true;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    Value& value = graph.values[id];
    if (!value.data && !is_input[id]) value.shape.reset();
  }
  for (const ValueId id : inputs) {
    if (graph.values[id].rank() > 0) graph.values[id].shape->front() = {.name = "batch"};
  }
  return sorted(std::move(graph));
}

/// Without the ops in which the last bit of a sum, or an element's place, decides a whole step.
Graph smoothed(Graph graph) {
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    if (node.domain != kTrainingDomain || (node.op != "FakeQuantize" && node.op != "Dropout")) continue;
    builder.enter(node.body);
    const ValueId low = builder.constant("low", Tensor::scalar(node.get<float>("min", -Range::kInfinity)));
    const ValueId high = builder.constant("high", Tensor::scalar(node.get<float>("max", Range::kInfinity)));
    node = {.op = "Clip", .inputs = {node.inputs[0], low, high}, .outputs = node.outputs, .body = node.body};
  }
  return graph;
}

/// As far as another order of summing allows.
bool agree(const Tensor& found, const Tensor& wanted) {
  constexpr double kTolerance = 1e-4;
  if (!wanted || found.shape() != wanted.shape()) return false;
  const std::vector<float> x = found.to_vector<float>();
  const std::vector<float> y = wanted.to_vector<float>();
  double error = 0;
  double energy = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    if (x[i] != y[i]) error += std::pow(x[i] - y[i], 2);
    if (std::isfinite(y[i])) energy += std::pow(y[i], 2);
  }
  return error <= kTolerance * kTolerance * energy;
}

}  // namespace

Tensor stacked(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || a.dtype() != b.dtype()) return {};
  if (!std::equal(a.shape().begin() + 1, a.shape().end(), b.shape().begin() + 1, b.shape().end())) return {};
  std::vector<std::byte> bytes(a.bytes().view.begin(), a.bytes().view.end());
  bytes.insert(bytes.end(), b.bytes().view.begin(), b.bytes().view.end());
  Shape shape = a.shape();
  shape[0] += b.shape()[0];
  return {a.dtype(), shape, Bytes::of(std::move(bytes))};
}

std::optional<Graph> rebatched(const Graph& graph, const std::vector<ValueId>& batched_inputs,
                               const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  std::vector<Tensor> second = a;
  std::vector<Tensor> both = a;
  const std::vector<ValueId> feeds = graph.feeds();
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (std::ranges::count(batched_inputs, feeds[i]) == 0) continue;
    second.at(i) = b.at(i);
    both[i] = stacked(a[i], b[i]);
    if (!both[i]) return {};
  }
  const Step single(smoothed(graph), {});
  const std::vector<Tensor> of_a = single.run(a).outputs;
  const std::vector<Tensor> of_b = single.run(second).outputs;

  const std::vector<bool> batched = batched_values(graph, batched_inputs);
  Graph open = with_open_batch(graph, batched_inputs, batched);
  std::vector<Tensor> found;
  try {
    found = Step(smoothed(open), {}).run(both).outputs;
  } catch (const Error&) {
    return {};  // Some node still insists on the old size.
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (!agree(found[i], batched[graph.main().outputs[i]] ? stacked(of_a[i], of_b[i]) : of_a[i])) return {};
  }
  return open;
}

std::optional<Graph> rebatched(const Graph& graph, const std::vector<ValueId>& batched_inputs,
                               const std::vector<Value>& inputs) {
  Random random(0);
  // Two draws of one kind would have nearly the same mean, and so hide a graph that takes it over the batch.
  const auto draw = [&](float lowest, float last) {
    std::vector<Tensor> tensors;
    for (const Value& input : inputs) {
      const Shape shape = input.static_shape().value();
      std::vector<float> numbers(element_count(shape));
      for (float& number : numbers) number = std::lerp(lowest, 1.0F, random.uniform());
      if (!numbers.empty()) numbers.back() = last;
      tensors.push_back(Tensor(shape, std::move(numbers)).cast(input.dtype));
    }
    return tensors;
  };
  const std::vector<Tensor> a = draw(0.6F, 1);
  return rebatched(graph, batched_inputs, a, draw(0, 0.1F));
}

}  // namespace bitwright::training
