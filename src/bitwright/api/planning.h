// From a model to a plan that its statistics can fit. Not installed.
#pragma once

#include "bitwright/api/job.h"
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

/// Adds its notes and warnings to the job's report.
Planned make_plan(Job& job, const Samples& samples);

/// A seeded draw of at most `most`, for the passes that need no more.
Samples a_few(const Job& job, const Samples& samples, size_t most);

}  // namespace bitwright
