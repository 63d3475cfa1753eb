// The pipeline for a model that has scales of its own: docs/learned-scales.md. Not installed.
#pragma once

#include "bitwright/api/mixer.h"

namespace bitwright {

/// Pins the model's scales, calibrates the gaps, and lowers. It equalises and refines nothing. Throws if the model is
/// what the target wants already.
Built with_learned_scales(Job& job, const SampleSplit& samples);

}  // namespace bitwright
