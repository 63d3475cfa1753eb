#include "bitwright/algorithms/next_tokens.h"

#include <cmath>

#include "bitwright/numerics/divergence.h"

namespace bitwright {
namespace {

/// For each id of a sample, whether it is text and not padding.
std::vector<bool> text_flags(const TextInputs& inputs, const Sample& sample) {
  const Tensor& ids = sample[inputs.place_of(TextRole::Ids)];
  std::vector<bool> flags(ids.size(), true);
  if (!inputs.has(TextRole::Mask)) return flags;
  const Tensor& mask = sample[inputs.place_of(TextRole::Mask)];
  const int64_t length = ids.shape().back();
  const int64_t width = mask.rank() > 0 ? mask.shape().back() : 0;
  if (width < length || mask.size() / width != ids.size() / length) return flags;
  // A mask also covers the cache: before the text, or after it if its size is fixed.
  const int64_t first = inputs.fixed_length() > 0 ? 0 : width - length;
  const std::vector<float> values = mask.to_vector<float>();
  for (int64_t i = 0; i < ids.size(); ++i) flags[i] = values[i / length * width + first + i % length] != 0;
  return flags;
}

}  // namespace

void NextTokens::add(std::span<const float> expected, std::span<const float> actual, int64_t next) {
  const Divergence own = divergence_of(expected, actual);
  ++tokens;
  divergence += own.kl;
  if (next < 0 || next >= std::ssize(expected)) return;
  ++known;
  loss_before += own.expected_offset - expected[next];
  loss_after += own.actual_offset - actual[next];
}

void NextTokens::add(const LanguageModel& language, const Sample& sample, const Tensor& expected,
                     const Tensor& actual) {
  const Tensor& given = sample[language.inputs.place_of(TextRole::Ids)];
  if (given.rank() == 0 || given.size() == 0 || expected.rank() != 3 || expected.size() != actual.size()) return;
  const int64_t length = given.shape().back();
  const int64_t texts = expected.shape()[0];
  const int64_t scored = expected.shape()[1];
  const int64_t width = expected.shape()[2];
  if (texts * length != given.size() || scored > length || width != language.vocabulary) return;

  const TokenIds ids = given.to_vector<int64_t>();
  const std::vector<bool> is_text = text_flags(language.inputs, sample);
  const Tensor before = expected.cast(DType::Float32);
  const Tensor after = actual.cast(DType::Float32);
  for (int64_t row = 0; row < texts * scored; ++row) {
    const int64_t position = length - scored + row % scored;
    const int64_t token = row / scored * length + position;
    if (!is_text[token]) continue;
    add(before.values<float>().subspan(row * width, width), after.values<float>().subspan(row * width, width),
        position + 1 < length && is_text[token + 1] ? ids[token + 1] : -1);
  }
}

void NextTokens::merge(const NextTokens& other) {
  tokens += other.tokens;
  divergence += other.divergence;
  known += other.known;
  loss_before += other.loss_before;
  loss_after += other.loss_after;
}

LanguageReport NextTokens::report() const {
  LanguageReport result{.tokens = tokens};
  if (tokens > 0) result.kl_divergence = mean_divergence();
  if (known == 0) return result;
  result.perplexity_before = std::exp(loss_before / static_cast<double>(known));
  result.perplexity_after = std::exp(loss_after / static_cast<double>(known));
  return result;
}

}  // namespace bitwright
