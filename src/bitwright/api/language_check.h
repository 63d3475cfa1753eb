// What a comparison adds for a language model: perplexity, KL divergence, and steps through the cache. Not installed.
#pragma once

#include "bitwright/algorithms/decoding.h"
#include "bitwright/algorithms/reference.h"
#include "bitwright/api/models.h"

namespace bitwright {

/// Does nothing for any other model. Call its functions in their order here.
class LanguageCheck {
 public:
  /// `model` is the float one.
  LanguageCheck(const OpenModel& model, const Workers& workers);
  LanguageCheck(const LanguageCheck&) = delete;
  LanguageCheck& operator=(const LanguageCheck&) = delete;

  bool applies() const { return language_.has_value(); }
  bool decodes() const { return language_ && !language_->caches.empty(); }

  /// Runs the float model, so it must still be loaded. From now on the reference's comparisons are measured, and this
  /// must outlive them.
  void start(Reference& reference, uint64_t seed);
  void decode(const LoadedModel& other);
  /// Adds the figures of the last comparison, and the verdict on them.
  void describe(Report& report) const;

 private:
  TokenIds prompt(const Samples& samples, uint64_t seed) const;

  const Workers& workers_;
  std::optional<LanguageModel> language_;
  std::optional<Dictation> dictation_;
  std::optional<Decoding> decoding_;
  std::vector<NextTokens> sums_;  ///< By sample.
  std::string float_fault_;
  std::string other_fault_;
};

}  // namespace bitwright
