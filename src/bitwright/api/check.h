// The last stage: what was written is read back, verified, and run beside the float model. Not installed.
#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// Fills in the job's report. A result that breaks a rule, does not load or has collapsed adds a failure.
void check(Job& job, const Graph& lowered, const Samples& samples);

/// Adds both models' errors and speeds on `samples`, and the verdict on them.
void measure(Report& report, const LoadedModel& reference, const LoadedModel& other, const Samples& samples,
             const Workers& workers);

}  // namespace bitwright
