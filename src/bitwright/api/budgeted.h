// The two uses of the search: meeting a budget, and repairing a result that has collapsed. Not installed.
#pragma once

#include "bitwright/api/budget.h"
#include "bitwright/api/mixer.h"

namespace bitwright {

/// How many of `count` samples to keep out of calibration for the recipe's budgets; 0 for the usual share.
int64_t held_out_for(const Recipe& recipe, const Task& task, size_t count);

/// Searches at the default effort, and then builds the choice with the recipe's own and the slow step. If no mix meets
/// the budget it gives the closest, whose report has failures. The job's replay gets the choice.
Built within_budget(Job& job, const SampleSplit& samples, const Scoring& scoring, const SlowStep& slow_step);

/// Whether the report is of a collapse, and the user left the precisions to bitwright.
bool may_repair(const Job& job, const Report& report);

/// Calibrates again and raises the nodes that do most harm. If the target allows no repair, it adds why to `collapsed`.
std::optional<Built> repaired(Job& job, const SampleSplit& samples, Report& collapsed);

}  // namespace bitwright
