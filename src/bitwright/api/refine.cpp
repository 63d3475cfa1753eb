#include "bitwright/api/refine.h"

#include "bitwright/algorithms/correct_biases.h"
#include "bitwright/algorithms/learn_rounding.h"
#include "bitwright/algorithms/round_weights.h"
#include "bitwright/api/calibration.h"
#include "bitwright/api/contest.h"
#include "bitwright/api/planning.h"
#include "bitwright/base/error.h"
#include "bitwright/data/variations.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/clip.h"
#include "bitwright/plan/dense_groups.h"
#include "bitwright/plan/given_ranges.h"
#include "bitwright/plan/halves.h"
#include "bitwright/plan/spare_channels.h"

namespace bitwright {
namespace {

bool at_most_effort(const Job& job) { return job.recipe.effort == "max"; }

/// The second pass costs three float passes a sample. It matters most in small networks, which can afford more.
size_t second_pass_samples(const Graph& graph) {
  constexpr int64_t kSmallNetwork = 4'000'000;
  int64_t weights = 0;
  for (const Value& value : graph.values) weights += value.data.size();
  return weights <= kSmallNetwork ? 64 : 24;
}

/// Rounds the layers a group at a time, each with its own pass over the samples, so that their moments fit in memory.
/// `stats` has those of the first group. `graph` is the one before equalising.
void round_in_groups(Graph& rounded, Plan& fitted, const Job& job, const Graph& graph, Stats& stats,
                     const Equalisation& equalisation, const Samples& samples) {
  constexpr size_t kVariedSamples = 768;
  const Samples seen = at_most_effort(job) ? with_variations(samples, kVariedSamples, job.recipe.seed) : samples;
  if (seen.count > samples.count) stats.patches.clear();
  do {
    if (!stats.patches.empty()) {
      round_weights(rounded, fitted, job.format(), job.workers, stats, equalisation, at_most_effort(job));
    }
    stats.patches.clear();
    const Needs needs = moment_needs(graph, job.format(), fitted);
    if (needs.empty() || seen.count == 0) break;
    stats.patches = calibrate(job, job.format().to_onnx(graph), seen, needs).patches;
  } while (!stats.patches.empty());
  round_weights(rounded, fitted, job.format(), job.workers);
}

/// Whether any activation is codes on its way between nodes, and not only inside the kernel of a dense group.
bool has_integer_chains(const Graph& graph, const Format& format, const Plan& plan) {
  std::vector<ValueId> values = observed_values(graph, plan);
  std::ranges::copy(pinned_values(graph, plan), std::back_inserter(values));
  std::vector<bool> is_inside(graph.values.size());
  for (const DenseGroup& group : dense_groups(graph, format, plan)) {
    for (const ValueId id : group.inputs) is_inside[id] = true;
  }
  return std::ranges::any_of(values, [&](ValueId id) { return !is_inside[id]; });
}

Refined best_without_gradients(Job& job, const Graph& graph, const Plan& whole, Stats& stats,
                               const SampleSplit& samples, bool keep) {
  const Plan plan = without_halves(whole, job.target);
  const Format& format = job.format();
  const bool has_activations = has_integer_chains(graph, format, plan);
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
  round_in_groups(rounded, fitted, job, graph, stats, equalisation, samples.calibration());
  fill_spare_channels(rounded, exact, fitted, format, stats);

  std::vector<Graph> entrants;
  std::vector<std::optional<Candidate>> candidates;
  const auto enter = [&](Candidate candidate) {
    candidates.push_back(keep ? std::optional(candidate) : std::nullopt);
    entrants.push_back(typed_graph(std::move(candidate), whole));
  };
  enter({rounded, fitted, exact});
  if (samples.evaluation().count == 0) return {entrants[0], candidates[0]};
  if (has_activations && samples.calibration().count > 0) {
    const Samples subset = a_few(job, samples.calibration(), second_pass_samples(graph));
    rounded = correct_biases(std::move(rounded), exact, fitted, format, subset, job.workers);
    fit_biases(fitted, rounded);
    enter({std::move(rounded), fitted, exact});
  }
  rounded = exact = {};
  Refined quick = quantize_quickly(job, graph, whole, stats, keep);
  entrants.push_back(std::move(quick.typed));
  candidates.push_back(std::move(quick.candidate));

  const size_t winner = closest_to_float(job, graph, entrants, samples.evaluation());
  if (winner + 1 == entrants.size()) {
    job.report.notes.emplace_back(
        "refining did not help on the evaluation samples, so it was left out, as with --effort fast");
  }
  return {entrants[winner], candidates[winner]};
}

Refined relearned(Job& job, const Graph& graph, const Plan& whole, Refined start, const SampleSplit& samples) {
  constexpr size_t kJudges = 32;
  if (samples.calibration().count == 0 || samples.evaluation().count == 0) {
    job.report.warnings.emplace_back("--effort max learns from samples, and statistics hold none; give --data too");
    return start;
  }
  Relearned result;
  try {
    result = learn_rounding(start.candidate.value(), job.format(), samples.calibration(),
                            a_few(job, samples.evaluation(), kJudges), job.recipe.seed, job.workers);
  } catch (const Error& failure) {
    if (failure.kind() != Error::Kind::Input) throw;
    job.report.warnings.push_back(std::string("the rounding could not be learned: ") + failure.what());
    return start;
  }
  auto& [learned, stops] = result;
  std::ranges::move(stops, std::back_inserter(job.report.warnings));
  const std::array entrants{start.typed, typed_graph(learned, whole)};
  if (closest_to_float(job, graph, entrants, samples.evaluation()) == 1) return {entrants[1], std::move(learned)};
  job.report.notes.emplace_back("learning the rounding did not help on the evaluation samples, so it was left out");
  return start;
}

}  // namespace

Graph typed_graph(Candidate candidate, const Plan& whole) {
  candidate.exact = {};
  return apply(std::move(candidate.graph), with_halves_of(std::move(candidate.plan), whole));
}

Refined quantize_quickly(const Job& job, Graph graph, Plan plan, const Stats& stats, bool keep) {
  Graph exact = keep ? graph : Graph{};
  plan = fit(std::move(plan), graph, stats, range_method(job.recipe));
  round_weights(graph, plan, job.format(), job.workers);
  std::optional<Candidate> candidate;
  if (keep) candidate = {graph, without_halves(plan, job.target), std::move(exact)};
  return {apply(std::move(graph), plan), std::move(candidate)};
}

Refined refine(Job& job, const Graph& graph, const Plan& whole, Stats& stats, const SampleSplit& samples, bool keep) {
  Refined best = best_without_gradients(job, graph, whole, stats, samples, keep || at_most_effort(job));
  return at_most_effort(job) ? relearned(job, graph, whole, std::move(best), samples) : best;
}

}  // namespace bitwright
