// From a model to a plan that its statistics can fit. Not installed.
#pragma once

#include "bitwright/api/mix.h"
#include "bitwright/plan/range_table.h"

namespace bitwright {

struct Planned {
  Graph graph;  ///< In float, prepared and smoothed.
  Choices choices;
  Plan plan;  ///< Without scales.
  Stats stats;
  bool calibrated = false;  ///< Whether that took samples.
  RangeTable table;         ///< If the recipe saves one.
};

/// Plans, calibrates and smooths. Both halves add their notes and warnings to the job's report.
Planned draft_plan(Job& job, const Samples& samples);

/// Lays `mix` over a draft, and decides what rests on the final placement. It reads samples again only for a value that
/// the draft did not observe.
Planned finish_plan(Job& job, Planned draft, const Mix& mix, const Samples& samples);

/// Throws, listing them, if any nodes stay float.
void require_integer(const Job& job, const Graph& graph, const Plan& plan);

/// A seeded draw of at most `most`, for the passes that need no more.
Samples a_few(const Job& job, const Samples& samples, size_t most);

}  // namespace bitwright
