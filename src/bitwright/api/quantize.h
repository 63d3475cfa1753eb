// The pipeline that quantize() and train() share. Not installed.
#pragma once

#include "bitwright/api/sample_split.h"
#include "bitwright/plan/candidate.h"

namespace bitwright {

inline bool given(const Data& data) { return !std::holds_alternative<std::monostate>(data); }

/// open_job(), and the checks on what a quantized result is written to.
Job open_quantizing_job(const Model& model, const Recipe& recipe, bool has_data, const Monitor& monitor);

/// Plans, calibrates, refines and checks. If there is a `train`, the refined model goes through it before the check.
Result quantized(Job& job, const SampleSplit& samples, const std::function<Candidate(Candidate)>& train = {});

}  // namespace bitwright
