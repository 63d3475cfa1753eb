// Opening a model that has scales of its own. Not installed.
#pragma once

#include "bitwright/api/job.h"
#include "bitwright/plan/learned.h"

namespace bitwright {

/// Whether the model rounds as it goes, and its scales are to be kept. An option that cannot keep them is an error,
/// unless the model has only FAKE_QUANT and so serves as a float model.
bool keeps_learned_scales(Job& job);

/// prepare() for such a model. Where the user names no precision, the job gets the one that suits its roundings. Throws
/// if any conversion is not part of a rounding.
Learned prepare_learned(Job& job, bool has_data);

/// Adds to the report what became of the scales.
void describe(Report& report, const Ledger& ledger, const Target& target);

}  // namespace bitwright
