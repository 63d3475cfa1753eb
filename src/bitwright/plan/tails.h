// What should stay float at the end of a model, judging by the ranges that calibration saw.
#pragma once

#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"

namespace bitwright {

/// The values whose ranges avoid_mixed_scales() compares. No scale rests on some, so observed_values() lacks them.
std::vector<ValueId> joined_values(const Graph& graph, const Format& format, const Plan& plan);

/// Leaves in float each integer move that joins values of very different sizes, such as boxes and scores, and reaches
/// an output through moves only. Returns a note per node; none means that nothing changed, as under full placement.
/// It ignores those of joined_values() that `stats` lacks.
std::vector<std::string> avoid_mixed_scales(Choices& choices, const Graph& graph, const Format& format,
                                            const Plan& plan, const Stats& stats);

/// A warning for each such move that the plan leaves on 8 bits, with the ways out that need no float.
std::vector<std::string> mixed_scale_warnings(const Graph& graph, const Format& format, const Plan& plan,
                                              const Stats& stats);

}  // namespace bitwright
