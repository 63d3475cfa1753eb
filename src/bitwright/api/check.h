// The last stage: what was written is read back, verified, and run beside the float model. Not installed.
#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// Fills in the job's report. A result that breaks a rule, does not load or has collapsed adds a failure. If the report
/// has outputs, a search has measured this very result on these samples, and that is repeated only for a language
/// model.
void check(Job& job, const Graph& lowered, const Samples& samples);

/// The result as it is read back from a file in `folder`.
OpenModel write_result(const Job& job, const Graph& lowered, const TemporaryFolder& folder);
/// That result, computing as it will on the target's device.
LoadedModel load_result(const Job& job, const OpenModel& written);

}  // namespace bitwright
