// How much of each rounding's error reaches a model's outputs, by running the float model with only that one.
#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/candidate.h"
#include "bitwright/plan/trade_off.h"

namespace bitwright {

/// Fills in the errors of the noises, for the worst output or, `by_slice`, the worst slice of any. The plan of `start`
/// includes its half quantizers. It takes as many of the samples as a core runs in some five seconds, and at least one.
/// Without any, the error of weights is their own, relative to their size.
void measure_sensitivity(TradeOff& model, const Candidate& start, const Format& format, const Samples& samples,
                         bool by_slice, const Workers& workers);

}  // namespace bitwright
