// From an assigned plan and statistics to the best typed graph that the effort allows. Not installed.
#pragma once

#include "bitwright/api/sample_split.h"

namespace bitwright {

/// Ranges only, and rounding that needs no data.
Graph quantize_quickly(const Job& job, Graph graph, Plan plan, const Stats& stats);

/// Equalises, clips, rounds to second order and corrects biases, in one pass and then in two. Of those results and the
/// quick one it returns the one that does best on the evaluation samples. It uses up the moments in `stats`.
Graph refine(Job& job, const Graph& graph, const Plan& whole, Stats& stats, const SampleSplit& samples);

}  // namespace bitwright
