// Samples from text, for a model that takes token ids.
#pragma once

#include "bitwright/data/text_inputs.h"

namespace bitwright {

struct TextOptions {
  std::string tokenizer;
  size_t tokens = 0;   ///< Per window; 0 takes a sample per line.
  size_t samples = 0;  ///< A seeded draw of this many; 0 takes the default.
  uint64_t seed = 0;
  /// For stacking the outputs: the default is all of the text, and a model with a mask gets samples of one length.
  bool stacked = false;
};

/// `runs` tells whether the model can run a sample. That finds the most tokens it takes, however its positions are
/// spelled; it is called once unless the longest sample is too long.
Samples text_samples(const Data& data, const TextInputs& inputs, const TextOptions& options,
                     const std::function<bool(const Sample&)>& runs, const Workers& workers);

}  // namespace bitwright
