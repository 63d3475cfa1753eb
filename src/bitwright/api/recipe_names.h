// The names that a recipe gives, held against a model all at once: after a new export, many are gone. Not installed.
#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// Both throw one error with every name that the model lacks, and names near each. A lone one is left to the stage
/// that reads its option, which can say more.

/// For the model as it was read. It speaks only if an input or a tensor is gone that the job needs before it prepares.
void require_end_names(const Job& job);
/// Before calibration. It also speaks for a lone name of the mix.
void require_names(const Job& job, const Graph& prepared);

}  // namespace bitwright
