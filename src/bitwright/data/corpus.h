// A text of any size, from which lines or windows of tokens are drawn. Only what is drawn is held and tokenized.
#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/data/data.h"
#include "bitwright/data/open_file.h"
#include "bitwright/data/tokenizer.h"

namespace bitwright {

struct Passage {
  std::string name;  ///< For messages: "lines.txt, line 7".
  TokenIds ids;      ///< Without special tokens.
};

struct Drawn {
  std::vector<Passage> passages;  ///< In the text's order.
  std::string note;               ///< Set when they are not all of the text.
};

/// Blank lines, a byte order mark, and white space around a line do not count.
class Corpus {
 public:
  /// `data` is a path or Texts.
  Corpus(const Data& data, Tokenizer tokenizer, uint64_t seed, const Workers& workers);

  const std::string& name() const { return name_; }

  /// At most `most` lines. Of a line with more than `length` tokens, the end may be missing.
  Drawn lines(size_t most, size_t length) const;
  /// At most `most` windows of `length` tokens, which run on over line ends. A shorter text is one window.
  Drawn windows(size_t most, size_t length) const;

 private:
  struct Line {
    uint64_t start;
    uint64_t size;
    size_t number;
  };

  void scan(const std::function<void(const Line&)>& visit) const;
  std::string text_at(uint64_t start, uint64_t size) const;
  TokenIds encode(const std::string& place, std::string_view text) const;
  Drawn scattered_windows(size_t count, size_t length) const;

  std::string name_ = "data";
  bool is_file_ = false;
  ByteReader read_;
  uint64_t start_ = 0;
  uint64_t end_ = 0;
  Tokenizer tokenizer_;
  uint64_t seed_;
  const Workers& workers_;
};

}  // namespace bitwright
