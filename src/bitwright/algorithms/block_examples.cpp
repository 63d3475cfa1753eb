#include "bitwright/algorithms/block_examples.h"

#include <set>

#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/runtime/session.h"
#include "bitwright/train/step.h"

namespace bitwright {

Graph stretch_of(const Student& student, const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs) {
  Graph graph = student.view();
  const std::set<ValueId> given(inputs.begin(), inputs.end());
  const ValueId seed = graph.main().inputs.back();
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    for (ValueId& output : node.outputs) output = given.contains(output) ? builder.add_like(output, "") : output;
  }
  graph.main().inputs = inputs;
  graph.main().outputs = outputs;
  graph = tidy(std::move(graph));
  const Uses uses(graph);
  for (size_t part = 0; part < student.parts().size(); ++part) {
    const ValueId id = student.parts()[part];
    if (uses.used(id) && !given.contains(id)) graph.values[id].set_data(student.value(part));
  }
  if (!given.contains(seed)) graph.values[seed].set_data(Tensor::scalar<int64_t>(-1));
  return graph;
}

std::vector<Example> examples_for(const Block& block, const Student& student, Graph teacher, const Samples& samples,
                                  size_t memory, const Workers& workers) {
  const Graph& view = student.view();
  std::vector<ValueId> feeds = view.main().inputs;
  feeds.resize(teacher.feeds().size());
  const training::Step before(stretch_of(student, feeds, block.inputs), {});
  teacher.main().outputs.clear();
  for (const ValueId id : block.outputs) teacher.main().outputs.push_back(teacher.value_named(view.values[id].name));
  const Session exact(tidy(std::move(teacher)));

  constexpr size_t kMostAtOnce = 64;
  std::vector<Example> examples;
  size_t bytes = 0;
  size_t largest = 1;
  for (size_t count = std::min<size_t>(samples.count, 1); count > 0;) {
    const size_t first = examples.size();
    examples.resize(first + count);
    workers.for_each("", count, [&](size_t i) {
      const Sample sample = samples.read(first + i);
      examples[first + i] = before.run(sample).outputs;
      std::ranges::move(exact.run(sample), std::back_inserter(examples[first + i]));
    });
    for (const Example& example : std::span(examples).subspan(first)) {
      size_t own = 0;
      for (const Tensor& tensor : example) own += tensor.bytes().view.size();
      bytes += own;
      largest = std::max(largest, own);
    }
    count = std::min({(memory - std::min(bytes, memory)) / largest, samples.count - examples.size(), kMostAtOnce});
  }
  return examples;
}

}  // namespace bitwright
