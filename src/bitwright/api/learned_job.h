// Opening a model that has scales of its own. Not installed.
#pragma once

#include "bitwright/api/job.h"
#include "bitwright/plan/learned.h"

namespace bitwright {

/// Whether it computes in float, and has nodes that round.
bool has_learned_scales(const OpenModel& model);

/// Throws for an option that would have to change such scales, or needs the float model.
void require_options_for_learned(const Job& job);

/// prepare() for such a model. Where the user names no precision, the job gets the one that suits its roundings. Throws
/// if any conversion is not part of a rounding.
Learned prepare_learned(Job& job, bool has_data);

/// Adds to the report what became of the scales.
void describe(Report& report, const Ledger& ledger, const Target& target);

}  // namespace bitwright
