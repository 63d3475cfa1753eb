#include "bitwright/data/text_samples.h"

#include <algorithm>
#include <limits>

#include "bitwright/data/arrays.h"
#include "bitwright/data/corpus.h"

namespace bitwright {
namespace {

constexpr size_t kLongestLine = 512;  // tokens; attention takes memory in their square
constexpr size_t kMostPassages = 512;
constexpr size_t kLeastWindows = 32;
constexpr size_t kWindowTokens = 65536;  // in all windows

size_t texts_wanted(const TextInputs& inputs, const TextOptions& options, size_t length) {
  constexpr size_t kAll = std::numeric_limits<size_t>::max();
  if (options.samples > 0) return std::min(options.samples, kAll / inputs.batch()) * inputs.batch();
  if (options.stacked) return kAll;
  const size_t count =
      options.tokens > 0 ? std::clamp(kWindowTokens / length, kLeastWindows, kMostPassages) : kMostPassages;
  return std::max<size_t>(count / inputs.batch(), 1) * inputs.batch();
}

TokenIds framed(std::span<const int64_t> ids, const Tokenizer& tokenizer) {
  TokenIds row = tokenizer.prefix;
  row.insert(row.end(), ids.begin(), ids.end());
  row.insert(row.end(), tokenizer.suffix.begin(), tokenizer.suffix.end());
  return row;
}

size_t specials_of(const Tokenizer& tokenizer) { return tokenizer.prefix.size() + tokenizer.suffix.size(); }

/// The most tokens, up to `wanted`, that the model takes. If it takes none, the fault lies elsewhere, and a later stage
/// will name it.
size_t longest_accepted(size_t wanted, const TextInputs& inputs, const Tokenizer& tokenizer,
                        const std::function<bool(const Sample&)>& runs) {
  if (inputs.fixed_length() > 0) return std::min(wanted, inputs.fixed_length());
  const size_t specials = specials_of(tokenizer);
  // Not padding, which RoBERTa gives no positions.
  const int64_t filler = tokenizer.pad == 0 ? 1 : 0;
  const auto takes = [&](size_t length) {
    const std::vector<TokenIds> rows(inputs.batch(), framed(TokenIds(length - specials, filler), tokenizer));
    return runs(inputs.fill(rows, length, tokenizer.pad));
  };
  if (wanted <= specials || takes(wanted)) return wanted;
  size_t good = specials;
  for (size_t bad = wanted; good + 1 < bad;) {
    const size_t middle = (good + bad) / 2;
    (takes(middle) ? good : bad) = middle;
  }
  return good > specials ? good : wanted;
}

size_t longest_of(const std::vector<Passage>& passages) {
  size_t longest = 0;
  for (const Passage& passage : passages) longest = std::max(longest, passage.ids.size());
  return longest;
}

/// The ids of `passages` have their special tokens. A sample is at least `least` tokens long.
Samples samples_of(std::vector<Passage> passages, const TextInputs& inputs, size_t least, int64_t pad) {
  const auto all = std::make_shared<const std::vector<Passage>>(std::move(passages));
  const size_t batch = inputs.batch();
  Samples samples{.count = all->size() / batch};
  samples.name = [all, batch](size_t i) {
    return all->at(i * batch).name + (batch > 1 ? fmt::format(" and the next {}", batch - 1) : "");
  };
  samples.read = [all, batch, inputs, least, pad, name = samples.name](size_t i) {
    std::vector<TokenIds> rows;
    size_t length = least;
    for (size_t row = 0; row < batch; ++row) {
      length = std::max(length, rows.emplace_back(all->at(i * batch + row).ids).size());
    }
    return at_place(name(i), [&] { return inputs.fill(rows, length, pad); });
  };
  return samples;
}

}  // namespace

Samples text_samples(const Data& data, const TextInputs& inputs, const TextOptions& options,
                     const std::function<bool(const Sample&)>& runs, const Workers& workers) {
  const Tokenizer tokenizer = open_tokenizer(options.tokenizer);
  const Corpus corpus(data, tokenizer, options.seed, workers);
  const size_t specials = specials_of(tokenizer);
  const bool windows = options.tokens > 0;

  size_t length = inputs.fixed_length() > 0 ? inputs.fixed_length() : kLongestLine;
  if (windows) length = longest_accepted(options.tokens, inputs, tokenizer, runs);
  if (length <= specials) {
    throw error("a sample of {} has no room beside the tokenizer's {}; give longer samples with --tokens or as arrays",
                counted(length, "token"), counted(specials, "special token"));
  }
  const size_t most = texts_wanted(inputs, options, length);
  auto [passages, note] = windows ? corpus.windows(most, length - specials) : corpus.lines(most, length);
  if (specials == 0) std::erase_if(passages, [](const Passage& passage) { return passage.ids.empty(); });
  if (passages.empty()) throw error("{}: there is no text in it; put a sample on each line", corpus.name());
  if (passages.size() < inputs.batch()) {
    throw error("{}: the model takes {} texts at a time, and there are {}; give more", corpus.name(), inputs.batch(),
                passages.size());
  }
  if (!windows) length = longest_accepted(std::min(length, longest_of(passages) + specials), inputs, tokenizer, runs);

  size_t cut = 0;
  for (Passage& passage : passages) {
    const size_t kept = std::min(passage.ids.size(), length - specials);
    cut += kept < passage.ids.size() ? 1 : 0;
    passage.ids = framed(std::span(passage.ids).first(kept), tokenizer);
  }
  const size_t left_over = passages.size() % inputs.batch();
  const size_t common = options.stacked && inputs.has(TextRole::Mask) ? longest_of(passages) : 0;
  Samples samples = samples_of(std::move(passages), inputs, std::max(common, inputs.fixed_length()), tokenizer.pad);

  const std::string name = printable(corpus.name());
  if (!note.empty()) samples.notes.push_back(note);
  if (cut > 0) samples.notes.push_back(fmt::format("{}: cut {} to {} tokens", name, counted(cut, "line"), length));
  if (length < options.tokens) {
    samples.warnings.push_back(fmt::format("the model takes at most {} tokens, so the windows have that many", length));
  }
  if (left_over > 0) samples.warnings.push_back(left_over_warning(corpus.name(), left_over, "text", inputs.batch()));
  return samples;
}

}  // namespace bitwright
