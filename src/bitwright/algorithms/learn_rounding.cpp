#include "bitwright/algorithms/learn_rounding.h"

#include <set>

#include "bitwright/algorithms/block_learner.h"
#include "bitwright/data/variations.h"
#include "bitwright/train/ops.h"

namespace bitwright {
namespace {

constexpr int kMostBlocks = 12;
constexpr size_t kSteps = 800;
/// For a block whose error is a tenth of its outputs or more. A smaller error takes smaller steps.
constexpr Rates kFullRates{.codes = 0.008F, .scales = 0.001F, .biases = 0.2F, .push = 0.0013F};

/// The more weights a block has, the more easily it learns its samples by heart.
size_t samples_wanted(const Block& block, const Student& student) {
  int64_t weights = 0;
  for (const size_t part : block.parts) {
    weights += element_count(student.view().values[student.parts()[part]].static_shape().value());
  }
  return std::clamp<int64_t>(weights / 1500, 384, 2560);
}

/// The judges' examples, and after them those of a seeded draw of the samples and of their variations.
std::pair<std::vector<Example>, size_t> examples_and_judges(const Block& block, const Student& student,
                                                            const Graph& teacher, const Samples& samples,
                                                            const Samples& judges, Random& random,
                                                            const Workers& workers) {
  const size_t wanted = samples_wanted(block, student);
  std::vector<size_t> order = random.permutation(samples.count);
  order.resize(std::min(order.size(), wanted));
  const Samples varied = with_variations(select(samples, std::move(order)), wanted, random.next());
  std::vector<Example> all = examples_for(block, student, teacher, judges, kBlockMemory / 8, workers);
  const size_t count = all.size();
  std::ranges::move(examples_for(block, student, teacher, varied, kBlockMemory / 8 * 7, workers),
                    std::back_inserter(all));
  return {std::move(all), count};
}

}  // namespace

Relearned learn_rounding(Candidate start, const Format& format, const Samples& samples, const Samples& judges,
                         uint64_t seed, const Workers& workers) {
  const Graph exact = start.exact;
  const Graph teacher = format.to_onnx(exact);
  Student student(std::move(start), format, true);
  const std::vector<Block> blocks =
      split_into_blocks(training::with_shapes(student.view()), student.parts(), exact, kMostBlocks);
  Random random(seed);
  std::set<std::string> stops;
  for (size_t index = 0; index < blocks.size(); ++index) {
    const Block& block = blocks[index];
    auto [examples, judge_count] = examples_and_judges(block, student, teacher, samples, judges, random, workers);
    BlockLearner learner(student, block, std::move(examples), judge_count, workers);
    stops.insert(learner.stops().begin(), learner.stops().end());
    const double before = learner.loss();
    if (!(before > 0) || std::isinf(before)) continue;
    const auto strength = static_cast<float>(std::min(std::sqrt(before) * 10, 1.0));

    const auto helps = [&](const Rates& rates, size_t steps) {
      for (size_t step = 0; step < steps; ++step) {
        workers.report("learning", index * kSteps + step, blocks.size() * kSteps);
        const float share = strength * rate_share((static_cast<double>(step) + 0.5) / static_cast<double>(steps));
        learner.step({rates.codes * share, rates.scales * share, rates.biases * share, rates.push * share}, random);
      }
      const bool better = learner.loss() < before;
      for (const size_t part : block.parts) student.finish(part, better);
      return better;
    };
    // Where the codes are better left as they are, the scales and biases may still gain.
    if (!helps(kFullRates, kSteps))
      helps({.scales = kFullRates.scales / 4, .biases = kFullRates.biases / 4}, kSteps / 4);
  }
  workers.report("learning", blocks.size() * kSteps, blocks.size() * kSteps);
  return {student.result(), {stops.begin(), stops.end()}};
}

}  // namespace bitwright
