#include "bitwright/algorithms/lesson.h"

#include <cmath>

#include "bitwright/algorithms/output_losses.h"
#include "bitwright/base/text.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/train/rebatch.h"

namespace bitwright {
namespace {

using training::Term;

constexpr size_t kEnergySamples = 32;
/// Few, so that a batch still spreads over the cores, and only of samples that are small with their outputs.
constexpr size_t kStackSize = 4;
constexpr int64_t kMostStackedElements = 1 << 18;

/// The places of the float outputs whose size does not depend on the numbers that the model computes.
std::vector<size_t> learnable_outputs(const Graph& graph, const std::vector<Tensor>& outputs) {
  const std::vector<bool> selected = after_selection(graph);
  std::vector<size_t> places;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const bool has_numbers = outputs[i].dtype() == DType::Float32 && outputs[i].size() > 0;
    if (has_numbers && !selected[graph.main().outputs[i]]) places.push_back(i);
  }
  if (places.empty()) {
    throw error(
        "no output can be learned, as each is not float32 or follows a choice such as non-maximum suppression; cut the "
        "model before that with --outputs");
  }
  return places;
}

Graph with_input_shapes(Graph graph, std::span<const Tensor> inputs, size_t stack_size) {
  const std::vector<ValueId> feeds = graph.feeds();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape shape = inputs[i].shape();
    if (!shape.empty()) shape[0] *= static_cast<int64_t>(stack_size);
    graph.values[feeds[i]].shape = to_dims(shape);
  }
  return graph;
}

}  // namespace

Lesson::Lesson(const Graph& teacher, const Student& student, const LabelledOutput* labelled, const Samples& samples,
               bool same_shapes, const Workers& workers)
    : labelled_(labelled), teacher_(std::make_unique<Session>(teacher)), input_count_(teacher.feeds().size()) {
  const Sample first = samples.read(0);
  const std::vector<Tensor> answers = teacher_->run(first);
  outputs_ = learnable_outputs(teacher, answers);
  energies_.resize(outputs_.size());
  const size_t count = std::min(samples.count, kEnergySamples);
  workers.for_each_then("", count, [&](size_t index) {
    return [&, own = teacher_->run(samples.read(index * samples.count / count))] {
      for (size_t i = 0; i < outputs_.size(); ++i) {
        energies_[i] += mean_square(own[outputs_[i]]) / static_cast<double>(count);
      }
    };
  });

  Graph view = student.view();
  std::vector<ValueId> kept;
  int64_t elements = 0;
  for (const size_t place : outputs_) {
    if (labelled != nullptr && teacher.values[teacher.main().outputs[place]].name == labelled->output) {
      scores_ = kept.size();
    }
    kept.push_back(view.main().outputs.at(place));
    elements += answers[place].size();
  }
  if (labelled != nullptr && scores_ == SIZE_MAX) {
    throw error("the labels are for the output '{}', which cannot be learned; train without them", labelled->output);
  }
  view.main().outputs = kept;
  if (same_shapes) view = with_input_shapes(std::move(view), first, 1);

  Graph graph = with_loss(view, 1);
  single_.emplace(graph, student.parts());
  std::ranges::copy(kept, std::back_inserter(graph.main().outputs));
  forward_.emplace(std::move(graph), std::vector<ValueId>{});

  for (const Tensor& input : first) elements += input.size();
  if (!same_shapes || samples.count < kStackSize || elements > kMostStackedElements) return;
  std::vector<Tensor> parts;
  for (size_t part = 0; part < student.parts().size(); ++part) parts.push_back(student.value(part));
  std::vector<ValueId> inputs = view.feeds();
  inputs.resize(input_count_);
  if (auto open = training::rebatched(view, inputs, with_parts(first, parts), with_parts(samples.read(1), parts))) {
    stack_size_ = kStackSize;
    stacked_.emplace(with_loss(with_input_shapes(std::move(*open), first, kStackSize), kStackSize), student.parts());
  }
}

Graph Lesson::with_loss(Graph view, size_t samples) const {
  Builder builder(view);
  const auto input = [&](const char* name) { return Term{&builder, builder.input(name, DType::Float32, {})}; };
  std::vector<Term> expected;
  for (size_t i = 0; i < outputs_.size(); ++i) expected.push_back(input("expected"));

  const std::vector<ValueId> outputs = view.main().outputs;
  Term loss = expected[0].scalar(0);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Term found{&builder, outputs[i]};
    const int64_t classes = i == scores_ ? labelled_->labels.answers().classes : 0;
    loss = loss + distance(found, expected[i], energies_[i], classes) / static_cast<float>(outputs.size());
    if (classes > 0) loss = loss + label_loss(found, input("labels"), classes);
  }
  view.main().outputs = {(loss * static_cast<float>(samples)).id};
  return sorted(std::move(view));
}

std::vector<Tensor> Lesson::feeds_of(const Samples& samples, size_t index) const {
  std::vector<Tensor> feeds = samples.read(index);
  const std::vector<Tensor> outputs = teacher_->run(feeds);
  for (const size_t place : outputs_) feeds.push_back(outputs[place]);
  if (labelled_ == nullptr) return feeds;

  const auto [count, classes] = labelled_->labels.answers();
  if (outputs[outputs_[scores_]].size() != count * classes) {
    throw error("{}: the output '{}' is {}, but labels need it to have one size for all samples", samples.name(index),
                labelled_->output, to_text(outputs[outputs_[scores_]].shape()));
  }
  std::vector<float> marks(count * classes);
  const std::span<const int64_t> labels = labelled_->labels.of(samples.name(index));
  for (int64_t row = 0; row < count; ++row) marks[row * classes + labels[row]] = 1;
  feeds.emplace_back(Shape{count, classes}, std::move(marks));
  return feeds;
}

std::vector<Tensor> Lesson::with_parts(std::vector<Tensor> feeds, const std::vector<Tensor>& parts) const {
  feeds.insert(feeds.begin() + static_cast<ptrdiff_t>(input_count_), parts.begin(), parts.end());
  return feeds;
}

training::Step::Result Lesson::gradients(const Samples& samples, std::span<const size_t> indices,
                                         const std::vector<Tensor>& parts) const {
  std::vector<Tensor> feeds = feeds_of(samples, indices[0]);
  for (const size_t index : indices.subspan(1)) {
    std::ranges::transform(feeds, feeds_of(samples, index), feeds.begin(), training::stacked);
  }
  return (indices.size() == 1 ? single_ : stacked_)->run(with_parts(std::move(feeds), parts));
}

Lesson::Trial Lesson::trial(const Samples& samples, size_t index, const std::vector<Tensor>& parts) const {
  const std::vector<Tensor> feeds = feeds_of(samples, index);
  const std::vector<Tensor> outputs = forward_->run(with_parts(feeds, parts)).outputs;
  const auto expected = std::span(feeds).subspan(input_count_, outputs_.size());
  Trial trial{outputs[0].values<float>()[0], {expected.begin(), expected.end()}, {outputs.begin() + 1, outputs.end()}};
  if (labelled_ == nullptr) return trial;

  const int64_t classes = labelled_->labels.answers().classes;
  std::span<const float> scores = trial.found[scores_].values<float>();
  for (const int64_t label : labelled_->labels.of(samples.name(index))) {
    trial.right += std::ranges::max_element(scores.first(classes)) - scores.begin() == label ? 1 : 0;
    scores = scores.subspan(classes);
  }
  return trial;
}

}  // namespace bitwright
