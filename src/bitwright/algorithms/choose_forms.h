#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Measures what each of its precision's forms would do to each dense group, and raises the groups whose share of the
/// error is several times the share that they would add to the cost. It takes the first few of `samples`. If
/// `thorough`, it follows each group's error to the model's outputs, which costs a run per group and sample. Returns a
/// note per form.
std::vector<std::string> choose_forms(Choices& choices, const Graph& graph, const Format& format, const Target& target,
                                      const Plan& plan, const Stats& stats, const Samples& samples, bool thorough,
                                      const Workers& workers);

}  // namespace bitwright
