#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Measures on `samples` what each of its precision's forms would do to each dense group, and raises the groups whose
/// share of all the error is several times the share that they would add to the cost. Returns a note per form used.
std::vector<std::string> choose_forms(Choices& choices, const Graph& graph, const Format& format, const Target& target,
                                      const Plan& plan, const Stats& stats, const Samples& samples,
                                      const Workers& workers);

}  // namespace bitwright
