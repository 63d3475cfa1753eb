#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// A warning for each option that the user set and that the plan has no use for. They are no errors, so that one recipe
/// can serve several precisions.
std::vector<std::string> idle_options(const Job& job, const Plan& plan, bool has_data);

}  // namespace bitwright
