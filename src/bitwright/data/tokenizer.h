// Text to token ids. The library that does it comes from the caller.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace bitwright {

using TokenIds = std::vector<int64_t>;

struct Tokenizer {
  TokenIds prefix;  ///< The special tokens before each text, such as [CLS].
  TokenIds suffix;
  int64_t pad = 0;
  /// Without special tokens, padding or truncation. Throws, without naming the text, unless it is UTF-8.
  std::function<TokenIds(std::string_view)> encode;
};

/// Takes a Hugging Face name, a tokenizer.json, or a folder with one.
using TokenizerOpener = Tokenizer (*)(const std::string&);
void set_tokenizer_opener(TokenizerOpener opener);

Tokenizer open_tokenizer(const std::string& name);

}  // namespace bitwright
