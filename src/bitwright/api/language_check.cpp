#include "bitwright/api/language_check.h"

#include "bitwright/algorithms/filled_caches.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr size_t kPromptTokens = 8;
constexpr double kPoorDivergence = 1;
/// A sound cache changes the divergence little. Few tokens are compared, so the limit is generous.
constexpr double kCacheFactor = 3;
constexpr double kCacheMargin = 0.25;

/// How many tokens an output scores; 0 if it holds no such logits. `rows` are those of the embedding table, which a
/// classifier of tokens and an encoder's hidden states do not match. They are 0 if the table is computed.
int64_t vocabulary_of(const Value& output, int64_t rows) {
  if (output.shape && output.rank() != 3) return 0;
  const int64_t width = output.shape ? std::max<int64_t>(output.shape->back().size, 0) : 0;
  if (width > 0 && rows > 0) return width == rows ? rows : 0;
  return lower_case(output.name).ends_with("logits") ? std::max(width, rows) : 0;
}

std::optional<LanguageModel> language_model(const OpenModel& model) {
  const Graph& graph = model.stored.graph;
  const std::vector<Value> declared = input_values(graph);
  const std::vector<TextRole> roles = text_roles(declared);
  const auto ids = std::ranges::find(roles, TextRole::Ids);
  if (ids == roles.end() || std::ranges::count(roles, TextRole::Unknown) > 0) return std::nullopt;
  const int64_t rows = table_rows_of(model)[declared[ids - roles.begin()].name];
  const std::vector<Value> outputs = output_values(graph);
  const auto logits = std::ranges::find_if(outputs, [&](const Value& own) { return vocabulary_of(own, rows) > 0; });
  if (logits == outputs.end()) return std::nullopt;

  LanguageModel language{text_inputs_of(model, declared), static_cast<size_t>(logits - outputs.begin()),
                         vocabulary_of(*logits, rows)};
  if (language.inputs.fixed_length() == 0) language.caches = caches_of(language.inputs, outputs);
  return language;
}

/// What is wrong with a model if `action` finds fault with it; else empty.
std::string fault_in(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const Error& failure) {
    if (failure.kind() != Error::Kind::Input) throw;
    return failure.what();
  }
}

void judge_decoding(const Decoding& decoding, Report& report) {
  if (decoding.snr_db <= -kIdenticalDb) {
    report.failures.emplace_back("in decoding, the logits hold NaN or infinity; try --float-type fp32");
  } else if (decoding.kl_divergence > kCacheFactor * decoding.prompt_kl_divergence + kCacheMargin) {
    report.failures.push_back(fmt::format(
        "the path through the cache is broken: the KL divergence is {:.3g} in decoding, and {:.3g} on the same tokens "
        "as one prompt; check the cache's types, and --exclude the nodes that only decoding runs",
        decoding.kl_divergence, decoding.prompt_kl_divergence));
  } else if (decoding.snr_db < kCollapsedDb) {
    report.failures.push_back(
        fmt::format("in decoding, the logits collapsed to {:.1f} dB; try --precision w8", decoding.snr_db));
  }
}

}  // namespace

LanguageCheck::LanguageCheck(const OpenModel& model, const Workers& workers)
    : workers_(workers), language_(language_model(model)) {}

void LanguageCheck::start(Reference& reference, uint64_t seed) {
  if (!language_) return;
  const Samples& samples = reference.samples();
  bool causal = language_->inputs.has(TextRole::Cache);
  const TokenIds first = prompt(samples, seed);
  float_fault_ = fault_in([&] {
    if (!causal) causal = is_causal(*language_, reference.model());
    if (decodes()) dictation_.emplace(*language_, reference.model(), first, seed, workers_);
  });
  if (!causal) return language_.reset();
  sums_.resize(samples.count);
  reference.watch([this, samples](size_t index, size_t output, const Tensor& expected, const Tensor& actual) {
    const LanguageModel& language = language_.value();
    if (output != language.logits) return;
    sums_[index] = {};
    sums_[index].add(language, samples.read(index), expected, actual);
  });
}

void LanguageCheck::decode(const LoadedModel& other) {
  if (dictation_) other_fault_ = fault_in([&] { decoding_ = dictation_->compare(other, workers_); });
}

void LanguageCheck::describe(Report& report) const {
  if (!language_) return;
  NextTokens all;
  for (const NextTokens& own : sums_) all.merge(own);
  LanguageReport language = all.report();
  language.decoding = decoding_;
  if (all.tokens > 0 || decoding_) report.language = language;

  if (!float_fault_.empty()) {
    report.warnings.push_back("the cache was not checked, as the float model does not decode: " + float_fault_);
  }
  if (!other_fault_.empty()) report.failures.push_back("it cannot decode through its cache: " + other_fault_);
  if (decoding_) judge_decoding(*decoding_, report);
  const double divergence = language.kl_divergence.value_or(decoding_ ? decoding_->prompt_kl_divergence : 0);
  if (divergence > kPoorDivergence) {
    report.warnings.push_back(
        fmt::format("the next token's KL divergence is {:.3g}, so it will write other text than the float model; try "
                    "--precision w8",
                    divergence));
  }
}

/// The start of the first sample, or else a seeded draw.
TokenIds LanguageCheck::prompt(const Samples& samples, uint64_t seed) const {
  const LanguageModel& language = language_.value();
  TokenIds ids;
  if (samples.count > 0) ids = samples.read(0)[language.inputs.place_of(TextRole::Ids)].to_vector<int64_t>();
  if (ids.size() > kPromptTokens) ids.resize(kPromptTokens);
  if (!ids.empty()) return ids;
  Random random(seed);
  while (ids.size() < kPromptTokens) ids.push_back(static_cast<int64_t>(random.below(language.vocabulary)));
  return ids;
}

}  // namespace bitwright
