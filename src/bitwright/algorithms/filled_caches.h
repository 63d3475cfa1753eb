// A merged decoder has one branch for a prompt, and another that goes on from a filled key-value cache.
#pragma once

#include "bitwright/algorithms/compare.h"
#include "bitwright/data/text_inputs.h"

namespace bitwright {

/// What follows the word that tells the past from the present: ".0.key" of "past_key_values.0.key". Nothing for a name
/// that is not a cache's.
std::optional<std::string> cache_layer(const std::string& name);

/// The output that fills each cache; none unless all have one.
std::vector<Feedback> caches_of(const TextInputs& inputs, const std::vector<Value>& outputs);

/// The tokens from `first` up to `end`. The mask also covers those before them, and the caches stay as they are.
Sample part_of(Sample sample, const TextInputs& inputs, int64_t first, int64_t end);

/// `prompts` have empty caches. Every second one becomes the rest of its text, with the caches that `model` gives for
/// the first half. They stay as they are unless the model has a switch for its cache and takes texts of any length.
Samples with_filled_caches(Samples prompts, const TextInputs& inputs, const LoadedModel& model, const Workers& workers);

/// Whether the runtime accepts a sample that was read for the model.
bool can_run(const LoadedModel& model, const Sample& sample);

}  // namespace bitwright
