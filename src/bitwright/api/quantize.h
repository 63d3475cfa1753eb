// The pipeline that quantize() and train() share. Not installed.
#pragma once

#include "bitwright/api/budget.h"
#include "bitwright/api/mixer.h"

namespace bitwright {

/// open_job(), and the checks on what a quantized result is written to.
Job open_quantizing_job(const Model& model, const Recipe& recipe, bool has_data, const Monitor& monitor,
                        bool takes_learned = false);

/// Plans, calibrates, refines and checks.
Result quantized(Job& job, const SampleSplit& samples, const Scoring& scoring, const SlowStep& slow_step = {});

}  // namespace bitwright
