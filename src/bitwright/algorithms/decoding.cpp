#include "bitwright/algorithms/decoding.h"

#include <algorithm>
#include <cmath>

#include "bitwright/algorithms/fidelity.h"
#include "bitwright/algorithms/filled_caches.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr size_t kDecodedTokens = 8;

/// One model's way through one text. `reference` has the interface that `language` describes.
class Reader {
 public:
  Reader(const LanguageModel& language, const LoadedModel& reference, const LoadedModel& model)
      : language_(language), reference_(reference), model_(model), places_(match_outputs(reference, model)) {}

  /// Reads those of `tokens` that it has not read yet. Gives the logits of each, or of the last if the model keeps no
  /// more.
  std::vector<std::vector<float>> read(std::span<const int64_t> tokens) {
    const TextInputs& inputs = language_.inputs;
    const size_t length = std::max(tokens.size(), inputs.fixed_length());
    Sample sample = inputs.fill(std::vector(inputs.batch(), TokenIds(tokens.begin(), tokens.end())), length, 0);
    if (done_ > 0) {
      sample = part_of(std::move(sample), inputs, done_, std::ssize(tokens));
      for (const auto& [output, input] : language_.caches) {
        sample[input] = outputs_.at(places_[output]).cast(inputs.values()[input].dtype);
      }
    }
    outputs_ = run_real(model_, reference_.inputs, sample);
    done_ = std::ssize(tokens);
    return rows_of(outputs_.at(places_[language_.logits]));
  }

 private:
  /// Those of the batch's first text.
  std::vector<std::vector<float>> rows_of(const Tensor& logits) const {
    if (logits.rank() != 3 || logits.size() == 0 || logits.shape()[2] != language_.vocabulary) {
      throw error("{}: its logits are {}, for a vocabulary of {}", model_.name, to_text(logits.shape()),
                  language_.vocabulary);
    }
    const std::vector<float> all = logits.to_vector<float>();
    std::vector<std::vector<float>> rows;
    for (auto row = all.begin(); std::ssize(rows) < logits.shape()[1]; row += language_.vocabulary) {
      rows.emplace_back(row, row + language_.vocabulary);
    }
    return rows;
  }

  const LanguageModel& language_;
  const LoadedModel& reference_;
  const LoadedModel& model_;
  std::vector<size_t> places_;
  std::vector<Tensor> outputs_;
  int64_t done_ = 0;
};

/// The likeliest token would soon only repeat the text.
int64_t drawn_from(std::vector<float> logits, Random& random) {
  const float peak = std::ranges::max(logits);
  float sum = 0;
  for (float& logit : logits) logit = sum += std::exp(logit - peak);
  const float wanted = sum * random.uniform();
  return std::find_if(logits.begin(), logits.end() - 1, [&](float own) { return own > wanted; }) - logits.begin();
}

double snr_db(const std::vector<std::vector<float>>& expected, const std::vector<std::vector<float>>& actual) {
  Fidelity fidelity;
  for (size_t i = 0; i < expected.size(); ++i) fidelity.add(Tensor::list(expected[i]), Tensor::list(actual[i]));
  return fidelity.report().snr_db;
}

double divergence(const std::vector<std::vector<float>>& expected, const std::vector<std::vector<float>>& actual) {
  NextTokens sums;
  for (size_t i = 0; i < expected.size(); ++i) sums.add(expected[i], actual[i]);
  return sums.mean_divergence();
}

}  // namespace

Dictation::Dictation(LanguageModel language, const LoadedModel& model, TokenIds prompt, uint64_t seed,
                     const Workers& workers)
    : language_(std::move(language)),
      interface_{.name = model.name, .inputs = model.inputs, .outputs = model.outputs},
      tokens_(std::move(prompt)),
      prompt_length_(tokens_.size()) {
  Random random(seed);
  Reader reader(language_, interface_, model);
  std::vector<float> last = reader.read(tokens_).back();
  for (size_t step = 0; step < kDecodedTokens; ++step) {
    tokens_.push_back(drawn_from(last, random));
    last = in_steps_.emplace_back(reader.read(tokens_).back());
    workers.report("Decoding", step + 1, kDecodedTokens);
  }
  at_once_ = as_one_prompt(model);
}

Decoding Dictation::compare(const LoadedModel& other, const Workers& workers) const {
  Reader reader(language_, interface_, other);
  reader.read(std::span(tokens_).first(prompt_length_));
  Logits in_steps;
  for (size_t step = 1; step <= kDecodedTokens; ++step) {
    in_steps.push_back(reader.read(std::span(tokens_).first(prompt_length_ + step)).back());
    workers.report("Decoding", step, kDecodedTokens);
  }
  return {kDecodedTokens, divergence(in_steps_, in_steps), divergence(at_once_, as_one_prompt(other)),
          snr_db(in_steps_, in_steps)};
}

Dictation::Logits Dictation::as_one_prompt(const LoadedModel& model) const {
  Logits logits;
  while (logits.size() < kDecodedTokens) {
    const Logits rows =
        Reader(language_, interface_, model).read(std::span(tokens_).first(tokens_.size() - logits.size()));
    logits.insert(logits.begin(), rows.end() - std::min<ptrdiff_t>(std::ssize(rows), kDecodedTokens - logits.size()),
                  rows.end());
  }
  return logits;
}

bool is_causal(const LanguageModel& language, const LoadedModel& model) {
  constexpr double kSameDb = 60;
  if (language.inputs.fixed_length() == 1) return true;
  const int64_t middle = language.vocabulary / 2;
  const auto first_logits = [&](int64_t second) {
    return std::vector<std::vector<float>>{Reader(language, model, model).read(TokenIds{middle, second}).front()};
  };
  return snr_db(first_logits(middle), first_logits(middle / 2)) > kSameDb;
}

}  // namespace bitwright
