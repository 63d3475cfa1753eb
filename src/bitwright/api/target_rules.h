// Bringing a float model within a target's rules, or refusing it before any data is read. Not installed.
#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// Gives a batch of 1 to each input whose first size alone is open, if the target says so.
void fix_open_batches(Job& job);

/// A prepared graph in the ops that the job's target has. Throws, naming each node and rule, if it is still past the
/// target's limits.
Graph within_rules(Job& job, Graph prepared);

}  // namespace bitwright
