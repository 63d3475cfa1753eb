// Streaming models, whose state leaves through outputs and comes back through inputs with the next frame.
#pragma once

#include "bitwright/algorithms/reference.h"

namespace bitwright {

/// Each rule is OUTPUT=INPUT. Throws for a name that the model lacks, and for an input that is named twice.
std::vector<Feedback> feedback_of(const std::vector<std::string>& rules, const LoadedModel& model);

/// The inputs that the data must feed.
std::vector<Value> frame_inputs(const std::vector<Value>& inputs, const std::vector<Feedback>& feedback);

/// Runs `model` through `frames`, which were read for frame_inputs(), from a state of zeros. Gives the frames from
/// `first` on, each with the state that it met, so that they can be run side by side.
Samples with_state(const Samples& frames, size_t first, const LoadedModel& model, const std::vector<Feedback>& feedback,
                   const Workers& workers);

/// `count` consecutive samples, which are still a stream.
Samples stretch(const Samples& samples, size_t first, size_t count);

/// Reference::compare_outputs(), except that in a stream `other` takes only its first state from the samples. From
/// there on it feeds on its own, so its errors build up as they will in use.
std::vector<OutputReport> compare_in_use(const Reference& reference, const LoadedModel& other, const Workers& workers,
                                         const OnOutput& on_output = {});

}  // namespace bitwright
