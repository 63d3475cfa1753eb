// From an assigned plan and statistics to the best typed graph that the effort allows. Not installed.
#pragma once

#include "bitwright/api/sample_split.h"
#include "bitwright/plan/candidate.h"

namespace bitwright {

struct Refined {
  Graph typed;
  /// What it was made from, if `keep` asked for that: it holds the float weights twice.
  std::optional<Candidate> candidate;
};

/// The typed graph of a candidate, with the half quantizers of `whole`.
Graph typed_graph(Candidate candidate, const Plan& whole);

/// Ranges only, and rounding that needs no data.
Refined quantize_quickly(const Job& job, Graph graph, Plan plan, const Stats& stats, bool keep);

/// Equalises, clips, rounds to second order and corrects biases, in one pass and then in two. Of those results and the
/// quick one it returns the one that does best on the evaluation samples. It uses up the moments in `stats`.
/// At --effort max it rounds more thoroughly, and the winner goes on to learn_rounding().
Refined refine(Job& job, const Graph& graph, const Plan& whole, Stats& stats, const SampleSplit& samples, bool keep);

}  // namespace bitwright
