// A language model's predictions of the next token, against the float model's.
#pragma once

#include "bitwright/algorithms/compare.h"
#include "bitwright/data/text_inputs.h"

namespace bitwright {

/// The interface of a model that takes text and gives a score for each token of its vocabulary.
struct LanguageModel {
  TextInputs inputs;
  size_t logits = 0;  ///< Its place among the outputs.
  int64_t vocabulary = 0;
  std::vector<Feedback> caches;  ///< Empty if it cannot go on from a cache.
};

/// Sums over tokens, in nats.
struct NextTokens {
  size_t tokens = 0;
  double divergence = 0;
  size_t known = 0;  ///< The tokens whose successor is known, which the two losses are about.
  double loss_before = 0;
  double loss_after = 0;

  /// One token's logits from both models. `next` is negative if it is not known.
  void add(std::span<const float> expected, std::span<const float> actual, int64_t next = -1);
  /// All tokens of a sample but its padding. Logits for fewer tokens than it has are those of the last ones.
  void add(const LanguageModel& language, const Sample& sample, const Tensor& expected, const Tensor& actual);
  void merge(const NextTokens& other);

  double mean_divergence() const { return divergence / static_cast<double>(tokens); }
  LanguageReport report() const;
};

}  // namespace bitwright
