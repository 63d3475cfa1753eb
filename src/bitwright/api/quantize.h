// The pipeline that quantize() and train() share. Not installed.
#pragma once

#include "bitwright/api/mixer.h"

namespace bitwright {

inline bool given(const Data& data) { return !std::holds_alternative<std::monostate>(data); }

/// open_job(), and the checks on what a quantized result is written to.
Job open_quantizing_job(const Model& model, const Recipe& recipe, bool has_data, const Monitor& monitor);

/// Plans, calibrates, refines and checks.
Result quantized(Job& job, const SampleSplit& samples, const SlowStep& slow_step = {});

}  // namespace bitwright
