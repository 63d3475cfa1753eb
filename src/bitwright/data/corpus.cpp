#include "bitwright/data/corpus.h"

#include <algorithm>

#include "bitwright/base/random.h"
#include "bitwright/data/arrays.h"

namespace bitwright {
namespace {

constexpr uint64_t kChunkBytes = 1U << 18U;
/// Tokens of prose take four or five bytes on average, so this many per token are ample.
constexpr uint64_t kBytesPerToken = 16;
constexpr uint64_t kLeastBytes = 4096;
constexpr std::string_view kTask = "Tokenizing";
/// Between the items of Texts, which may hold line ends. It is no part of any UTF-8 text.
constexpr char kSeparator = '\xFF';

uint64_t bytes_for(size_t tokens) { return std::max(kLeastBytes, tokens * kBytesPerToken); }

bool continues_character(char byte) { return (static_cast<uint8_t>(byte) & 0xC0U) == 0x80; }

/// The lines that are not blank, each trimmed and ended by a line feed.
std::string tidied(std::string text) {
  std::ranges::replace(text, '\r', '\n');
  std::string result;
  for (const std::string& line : split(text, '\n')) {
    if (!trim(line).empty()) result.append(trim(line)).push_back('\n');
  }
  return result;
}

/// A seeded draw from items whose number is not known beforehand (Vitter's algorithm R).
template <class Item>
class Reservoir {
 public:
  Reservoir(size_t most, uint64_t seed) : most_(most), random_(seed) {}

  size_t seen() const { return seen_; }

  void offer(Item item) {
    const size_t index = seen_++;
    if (index < most_) {
      kept_.emplace_back(index, std::move(item));
    } else if (const size_t place = random_.below(seen_); place < most_) {
      kept_[place] = {index, std::move(item)};
    }
  }

  /// In the order in which they were offered.
  std::vector<Item> take() {
    std::ranges::sort(kept_, {}, &std::pair<size_t, Item>::first);
    std::vector<Item> items;
    for (auto& [index, item] : kept_) items.push_back(std::move(item));
    return items;
  }

 private:
  size_t most_;
  Random random_;
  size_t seen_ = 0;
  std::vector<std::pair<size_t, Item>> kept_;
};

std::string drawn_note(const std::string& name, size_t count, const std::string& from) {
  return printable(fmt::format("{}: a seeded draw of {} {}; --samples sets how many", name, count, from));
}

}  // namespace

Corpus::Corpus(const Data& data, Tokenizer tokenizer, uint64_t seed, const Workers& workers)
    : tokenizer_(std::move(tokenizer)), seed_(seed), workers_(workers) {
  if (const auto* texts = std::get_if<Texts>(&data)) {
    std::string joined = join(texts->items, {&kSeparator, 1});
    end_ = joined.size();
    read_ = reader_of(Bytes::of(std::move(joined)));
    return;
  }
  name_ = std::get<Path>(data);
  is_file_ = true;
  const auto file = at_place(name_, [&] { return std::make_shared<const OpenFile>(name_); });
  read_ = reader_of(file);
  end_ = file->size();
  const Bytes head = read_(0, std::min(end_, kLeastBytes));
  if (as_text(head).find('\0') != std::string_view::npos) {
    throw error("{}: text for a tokenizer must be UTF-8, and this is not; save it as UTF-8", name_);
  }
  if (as_text(head).starts_with("\xEF\xBB\xBF")) start_ = 3;
}

void Corpus::scan(const std::function<void(const Line&)>& visit) const {
  Line line{.start = 0, .size = 0, .number = 1};
  char last = 0;
  for (uint64_t offset = start_; offset < end_;) {
    workers_.poll();
    const Bytes chunk = read_(offset, std::min(kChunkBytes, end_ - offset));
    for (const char byte : as_text(chunk)) {
      if (static_cast<uint8_t>(byte) > ' ' && (is_file_ || byte != kSeparator)) {
        if (line.size == 0) line.start = offset;
        line.size = offset + 1 - line.start;
      } else if (is_file_ ? byte == '\r' || (byte == '\n' && last != '\r') : byte == kSeparator) {
        if (line.size > 0) visit(line);
        line = {.start = 0, .size = 0, .number = line.number + 1};
      }
      last = byte;
      ++offset;
    }
  }
  if (line.size > 0) visit(line);
}

/// Both ends move on to the start of a character, so that adjoining parts lose nothing.
std::string Corpus::text_at(uint64_t start, uint64_t size) const {
  constexpr uint64_t kMostContinuations = 3;
  const Bytes bytes = read_(start, std::min(size + kMostContinuations, end_ - start));
  const std::string_view text = as_text(bytes);
  const auto boundary = [&](size_t place) {
    const size_t limit = std::min(place + kMostContinuations, text.size());
    while (place < limit && continues_character(text[place])) ++place;
    return std::min(place, text.size());
  };
  const size_t first = boundary(0);
  std::string part(text.substr(first, std::max(first, boundary(size)) - first));
  if (!is_file_) std::ranges::replace(part, kSeparator, '\n');
  return part;
}

TokenIds Corpus::encode(const std::string& place, std::string_view text) const {
  return at_place(place, [&] { return tokenizer_.encode(text); });
}

Drawn Corpus::lines(size_t most, size_t length) const {
  Reservoir<Line> reservoir(most, seed_);
  scan([&](const Line& line) { reservoir.offer(line); });
  const std::vector<Line> lines = reservoir.take();

  Drawn drawn;
  for (const Line& line : lines) {
    std::string place =
        is_file_ ? fmt::format("{}, line {}", name_, line.number) : fmt::format("{}[{}]", name_, line.number - 1);
    TokenIds ids = encode(place, text_at(line.start, std::min(line.size, bytes_for(length))));
    drawn.passages.push_back({std::move(place), std::move(ids)});
    workers_.report(kTask, drawn.passages.size(), lines.size());
  }
  if (reservoir.seen() > most) drawn.note = drawn_note(name_, most, fmt::format("of its {} lines", reservoir.seen()));
  return drawn;
}

Drawn Corpus::windows(size_t most, size_t length) const {
  const uint64_t size = end_ - start_;
  if (size > 4 * kChunkBytes && size / bytes_for(length) > most) return scattered_windows(most, length);

  Reservoir<Passage> reservoir(most, seed_);
  TokenIds pending;
  std::string text;
  const auto cut_windows = [&] {
    const TokenIds more = encode(name_, text);
    text.clear();
    pending.insert(pending.end(), more.begin(), more.end());
    std::span<const int64_t> rest = pending;
    for (; rest.size() >= length; rest = rest.subspan(length)) {
      const auto window = rest.first(length);
      reservoir.offer({fmt::format("{}, window {}", name_, reservoir.seen() + 1), {window.begin(), window.end()}});
    }
    pending = TokenIds(rest.begin(), rest.end());
  };
  scan([&](const Line& line) {
    for (uint64_t done = 0; done < line.size; done += kChunkBytes) {
      if (text.size() >= kChunkBytes) cut_windows();
      text += text_at(line.start + done, std::min(kChunkBytes, line.size - done));
    }
    text += '\n';
  });
  cut_windows();
  if (reservoir.seen() == 0 && !pending.empty()) reservoir.offer({name_, pending});

  Drawn drawn{reservoir.take()};
  if (reservoir.seen() > most) drawn.note = drawn_note(name_, most, fmt::format("of its {} windows", reservoir.seen()));
  return drawn;
}

/// One window from a random place in each of `count` equal parts, so that the rest is never read.
Drawn Corpus::scattered_windows(size_t count, size_t length) const {
  const uint64_t part = (end_ - start_) / count;
  const uint64_t size = bytes_for(length);
  Random random(seed_);
  Drawn drawn;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t start = start_ + i * part + random.below(part - size + 1);
    std::string text = text_at(start, size);
    if (const size_t gap = text.find_first_of(" \n"); gap < size / 8) text.erase(0, gap);  // half a word
    std::string place = fmt::format("{}, from byte {}", name_, start);
    TokenIds ids = encode(place, tidied(std::move(text)));
    ids.resize(std::min(ids.size(), length));
    drawn.passages.push_back({std::move(place), std::move(ids)});
    workers_.report(kTask, i + 1, count);
  }
  drawn.note = drawn_note(name_, count, "windows from its " + size_text(end_));
  return drawn;
}

}  // namespace bitwright
