// What each input of a language model is for, as far as its name, type and shape tell.
#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/data/tokenizer.h"

namespace bitwright {

enum class TextRole : uint8_t { Unknown, Ids, Mask, Types, Positions, Cache, UseCache, LogitsKept };

/// One per input, and at most one is Ids.
std::vector<TextRole> text_roles(const std::vector<Value>& inputs);

class TextInputs {
 public:
  /// Throws if text cannot fill one of the inputs.
  explicit TextInputs(std::vector<Value> inputs);

  const std::vector<Value>& values() const { return inputs_; }
  const std::vector<TextRole>& roles() const { return roles_; }
  bool has(TextRole role) const { return std::ranges::count(roles_, role) > 0; }
  /// The first input with a role that the model has.
  size_t place_of(TextRole role) const { return std::ranges::find(roles_, role) - roles_.begin(); }
  /// The texts in one sample.
  size_t batch() const { return batch_; }
  /// The tokens of each, if the model fixes that; else 0.
  size_t fixed_length() const { return fixed_length_; }

  /// One row per text of the batch, padded on the right to `length`. Caches are empty.
  Sample fill(const std::vector<TokenIds>& rows, size_t length, int64_t pad) const;

 private:
  Shape cache_shape(const Value& input) const;
  Tensor per_token(size_t input, const std::vector<TokenIds>& rows, size_t length, int64_t pad) const;

  std::vector<Value> inputs_;
  std::vector<TextRole> roles_;
  size_t batch_ = 1;
  size_t fixed_length_ = 0;
};

}  // namespace bitwright
