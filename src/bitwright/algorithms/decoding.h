// Generating as a user's program does: a prompt, and then a token at a time through the model's own cache.
#pragma once

#include "bitwright/algorithms/next_tokens.h"

namespace bitwright {

/// A short text that the float model has written, with its logits, to hold another model to.
class Dictation {
 public:
  /// `model` goes on from `prompt` with seeded draws from its own predictions. It need not stay loaded.
  Dictation(LanguageModel language, const LoadedModel& model, TokenIds prompt, uint64_t seed, const Workers& workers);

  /// Feeds `other` the same tokens: one at a time with the caches that it gave itself, and then all at once.
  Decoding compare(const LoadedModel& other, const Workers& workers) const;

 private:
  using Logits = std::vector<std::vector<float>>;  ///< After each token that follows the prompt.

  Logits as_one_prompt(const LoadedModel& model) const;

  LanguageModel language_;
  LoadedModel interface_;  ///< The float model's, without its runner.
  TokenIds tokens_;
  size_t prompt_length_;
  Logits in_steps_;
  Logits at_once_;
};

/// Whether the logits of a token are the same whichever token follows it. Those of a masked language model are not.
bool is_causal(const LanguageModel& language, const LoadedModel& model);

}  // namespace bitwright
