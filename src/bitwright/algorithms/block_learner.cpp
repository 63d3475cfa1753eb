#include "bitwright/algorithms/block_learner.h"

#include <numeric>

#include "bitwright/algorithms/output_losses.h"
#include "bitwright/train/rebatch.h"

namespace bitwright {
namespace {

using training::Term;

constexpr size_t kBatch = 8;
constexpr size_t kStack = 4;
constexpr size_t kEnergyExamples = 32;
constexpr int64_t kNoSeed = -1;

/// Logits can share a large offset, which no answer depends on and whose error would rule the gradient. In other long
/// rows the mean is one direction of many, so little is lost there.
float common_share(const Shape& output) { return output.size() == 2 && output[1] >= 32 ? 0.1F : 1; }

}  // namespace

BlockLearner::BlockLearner(Student& student, const Block& block, std::vector<Example> examples, size_t judges,
                           const Workers& workers)
    : student_(student), block_(block), examples_(std::move(examples)), judges_(judges), workers_(workers) {
  std::vector<ValueId> parameters;
  for (const size_t part : block.parts) parameters.push_back(student.parts()[part]);
  std::vector<ValueId> inputs = block.inputs;
  std::ranges::copy(parameters, std::back_inserter(inputs));
  inputs.push_back(student.view().main().inputs.back());
  Graph graph = stretch_of(student, inputs, block.outputs);

  const Example& first = examples_[0];
  const bool same_shapes = std::ranges::all_of(examples_, [&](const Example& example) {
    return std::ranges::equal(example, first, {}, &Tensor::shape, &Tensor::shape);
  });
  for (size_t i = 0; i < block.inputs.size(); ++i) {
    graph.values[inputs[i]].dtype = first[i].dtype();
    graph.values[inputs[i]].shape = same_shapes ? to_dims(first[i].shape()) : Dims(first[i].rank());
  }
  judge_.emplace(with_loss(graph), std::vector<ValueId>{});

  const auto trial = [&](const Example& example) {
    return feeds({example.begin(), example.begin() + std::ssize(block.inputs)}, values(), kNoSeed);
  };
  auto open =
      same_shapes ? training::rebatched(graph, block.inputs, trial(first), trial(examples_.back())) : std::nullopt;
  if (open) {
    stack_ = kStack;
    graph = std::move(*open);
    for (size_t i = 0; i < block.inputs.size(); ++i) {
      graph.values[inputs[i]].shape.value().at(0) = {first[i].shape()[0] * static_cast<int64_t>(kStack)};
    }
  }
  step_.emplace(with_loss(std::move(graph)), parameters);
}

double BlockLearner::loss() const {
  const std::vector<Tensor> parts = values();
  std::vector<double> losses(judges_);
  workers_.for_each("", judges_, [&](size_t i) {
    losses[i] = judge_->run(feeds(examples_[i], parts, kNoSeed)).outputs[0].values<float>()[0];
  });
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(judges_);
}

void BlockLearner::step(const Rates& rates, Random& random) {
  std::vector<const Example*> batch;
  for (; batch.size() < kBatch; order_.pop_back()) {
    if (order_.empty()) order_ = random.permutation(examples_.size() - judges_);
    batch.push_back(&examples_[judges_ + order_.back()]);
  }
  const std::vector<Tensor> parts = values();
  const uint64_t seed = random.below(1U << 30U);
  std::vector<std::vector<Tensor>> gradients(kBatch / stack_);
  workers_.for_each("", gradients.size(), [&](size_t run) {
    Example all = *batch[run * stack_];
    for (size_t i = 1; i < stack_; ++i)
      std::ranges::transform(all, *batch[run * stack_ + i], all.begin(), training::stacked);
    gradients[run] = step_->run(feeds(std::move(all), parts, static_cast<int64_t>(seed + run))).gradients;
  });

  int fewest_bits = std::numeric_limits<int>::max();
  for (const size_t part : block_.parts)
    fewest_bits = std::min(fewest_bits, student_.weight_bits(part).value_or(fewest_bits));
  workers_.for_each("", parts.size(), [&](size_t i) {
    if (!gradients[0][i]) return;
    std::vector<float> sum = gradients[0][i].to_vector<float>();
    for (const auto& more : std::span(gradients).subspan(1)) {
      std::ranges::transform(sum, more[i].values<float>(), sum.begin(), std::plus());
    }
    const size_t part = block_.parts[i];
    const float finer =
        std::exp2(static_cast<float>(student_.weight_bits(part).value_or(fewest_bits) - fewest_bits) / 2);
    student_.learn(part, Tensor::list(std::move(sum)),
                   {rates.codes * finer, rates.scales, rates.biases, rates.push * finer});
  });
}

std::vector<Tensor> BlockLearner::values() const {
  std::vector<Tensor> all(block_.parts.size());
  workers_.for_each("", all.size(), [&](size_t i) { all[i] = student_.value(block_.parts[i]); });
  return all;
}

std::vector<Tensor> BlockLearner::feeds(Example example, std::vector<Tensor> parts, int64_t seed) const {
  parts.push_back(Tensor::scalar(seed));
  example.insert(example.begin() + std::ssize(block_.inputs), parts.begin(), parts.end());
  return example;
}

Graph BlockLearner::with_loss(Graph graph) const {
  Builder builder(graph);
  const std::span some = std::span(examples_).first(std::min(examples_.size(), kEnergyExamples));
  Term loss;
  for (size_t i = 0; i < block_.outputs.size(); ++i) {
    double energy = 0;
    for (const Example& example : some) energy += mean_square(example[block_.inputs.size() + i]);
    const Term found{&builder, block_.outputs[i]};
    const Term expected{&builder, builder.input("expected", DType::Float32, found.value().shape)};
    const Term own = distance(found, expected, energy / static_cast<double>(some.size()), 0,
                              common_share(examples_[0][block_.inputs.size() + i].shape()));
    loss = loss ? loss + own : own;
  }
  graph.main().outputs = {(loss / static_cast<float>(block_.outputs.size())).id};
  return graph;
}

}  // namespace bitwright
