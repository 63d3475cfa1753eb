// A merged decoder has one branch for a prompt, and another that goes on from a filled key-value cache.
#pragma once

#include "bitwright/algorithms/compare.h"
#include "bitwright/data/text_inputs.h"

namespace bitwright {

/// `prompts` have empty caches. Every second one becomes the rest of its text, with the caches that `model` gives for
/// the first half. They stay as they are unless the model has a switch for its cache and takes texts of any length.
Samples with_filled_caches(Samples prompts, const TextInputs& inputs, const LoadedModel& model, const Workers& workers);

/// Whether the runtime accepts a sample that was read for the model.
bool can_run(const LoadedModel& model, const Sample& sample);

}  // namespace bitwright
