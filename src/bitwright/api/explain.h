// The report's account of each layer. Not installed.
#pragma once

#include "bitwright/api/models.h"

namespace bitwright {

/// Whether quantize() and train() should spend the time.
bool wants_layers(const Recipe& recipe);

/// Fills in `report.layers`, or adds a note that says why not. The fixes are options to add to `recipe` for `target`.
/// `samples` were read for `original`.
void explain_layers(Report& report, const OpenModel& original, const OpenModel& quantized, const Samples& samples,
                    const Recipe& recipe, const Target& target, const Workers& workers);

}  // namespace bitwright
