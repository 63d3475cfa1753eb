#include "bitwright/api/refine.h"

#include "bitwright/algorithms/correct_biases.h"
#include "bitwright/algorithms/round_weights.h"
#include "bitwright/api/contest.h"
#include "bitwright/base/random.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/clip.h"
#include "bitwright/plan/spare_channels.h"

namespace bitwright {
namespace {

/// The second pass costs three float passes a sample. It matters most in small networks, which can afford more.
size_t second_pass_samples(const Graph& graph) {
  constexpr int64_t kSmallNetwork = 4'000'000;
  int64_t weights = 0;
  for (const Value& value : graph.values) weights += value.data.size();
  return weights <= kSmallNetwork ? 64 : 24;
}

Samples some(const Samples& samples, size_t most, uint64_t seed) {
  std::vector<size_t> order = Random(seed).permutation(samples.count);
  order.resize(std::min(most, order.size()));
  return select(samples, std::move(order));
}

}  // namespace

Graph quantize_quickly(const Job& job, Graph graph, Plan plan, const Stats& stats) {
  plan = fit(std::move(plan), graph, stats, range_method(job.recipe));
  round_weights(graph, plan, job.format(), job.workers);
  return apply(std::move(graph), plan);
}

Graph refine(Job& job, const Graph& graph, const Plan& plan, Stats& stats, const SampleSplit& samples) {
  const Format& format = job.format();
  const bool has_activations = !observed_values(graph, plan).empty();
  RangeMethod method = range_method(job.recipe);
  Equalisation equalisation;
  Graph exact = graph;
  // A method that the user names is about the tensors as they are.
  if (has_activations && method.kind == RangeMethod::Kind::Auto) {
    equalisation = equalise(graph, format, plan, stats);
    method.given = clipped_ranges(graph, format, plan, stats, equalisation);
    exact = rescaled(graph, format, equalisation.map, equalisation.factors);
  }
  Graph rounded = exact;
  Plan fitted = fit(plan, exact, stats, method);
  round_weights(rounded, fitted, format, job.workers, stats, equalisation);
  stats.patches.clear();
  fill_spare_channels(rounded, exact, fitted, format, stats);

  std::vector<Graph> entrants{apply(rounded, fitted)};
  if (samples.evaluation().count == 0) return entrants[0];
  if (has_activations && samples.calibration().count > 0) {
    const Samples subset = some(samples.calibration(), second_pass_samples(graph), job.recipe.seed + 2);
    rounded = correct_biases(std::move(rounded), exact, fitted, format, subset, job.workers);
    fit_biases(fitted, rounded);
    entrants.push_back(apply(std::move(rounded), fitted));
  }
  rounded = exact = {};
  entrants.push_back(quantize_quickly(job, graph, plan, stats));

  const size_t winner = closest_to_float(job, graph, entrants, samples.evaluation());
  if (winner + 1 == entrants.size()) {
    job.report.notes.emplace_back("refining did not help on the evaluation samples, so this is --effort fast's result");
  }
  return entrants[winner];
}

}  // namespace bitwright
