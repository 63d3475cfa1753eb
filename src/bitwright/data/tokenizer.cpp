#include "bitwright/data/tokenizer.h"

#include <atomic>

#include "bitwright/data/arrays.h"

namespace bitwright {
namespace {

std::atomic<TokenizerOpener> current_opener;

}  // namespace

void set_tokenizer_opener(TokenizerOpener opener) { current_opener = opener; }

Tokenizer open_tokenizer(const std::string& name) {
  const TokenizerOpener opener = current_opener;
  if (opener == nullptr) {
    throw error(
        "this native program has no tokenizers; install the Python package with its extra 'text' and use that "
        "bitwright command, or give token ids in an .npz file");
  }
  return at_place("--tokenizer " + name, [&] { return opener(name); });
}

}  // namespace bitwright
