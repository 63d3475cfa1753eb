#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/stats.h"
#include "bitwright/runtime/device.h"

namespace bitwright {

/// By quantizer: the range of least divergence for each one that observes activations, and an empty one for the rest.
/// It runs the samples once more, as the bins depend on the ranges in `stats`. Without samples it makes do with the
/// coarser histograms in `stats`.
std::vector<Range> entropy_ranges(const Graph& graph, const Format& format, const Plan& plan, const Stats& stats,
                                  const Samples& samples, const Workers& workers, Device device = Device::Cpu);

}  // namespace bitwright
