#include "bitwright/data/text_inputs.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/data/conform.h"

namespace bitwright {
namespace {

using enum TextRole;

bool mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

bool is_per_token(const Value& input) { return !input.shape || input.rank() == 1 || input.rank() == 2; }

/// Names are searched for words, as TFLite's converter wraps them: "serving_default_input_mask:0".
TextRole role_by_name(const Value& input) {
  if (mentions(input.name, {"use_cache"})) return UseCache;
  if (mentions(input.name, {"logits_to_keep"})) return LogitsKept;
  if (input.rank() > 2 && !mentions(input.name, {"mask"}) && mentions(input.name, {"past", "cache"})) return Cache;
  if (!is_per_token(input) || mentions(input.name, {"decoder_", "global_"})) return Unknown;
  if (mentions(input.name, {"mask"})) return Mask;
  if (!is_integer(input.dtype)) return Unknown;
  if (mentions(input.name, {"token_type", "type_ids", "segment"})) return Types;
  return mentions(input.name, {"position", "input_pos"}) ? Positions : Unknown;
}

int64_t last_size(const Value& input) { return input.rank() > 0 ? input.shape.value().back().size : -1; }

std::string described_input(const Value& input) {
  return fmt::format("'{}' {} {}", input.name, to_text(input.dtype), input.shape ? to_text(*input.shape) : "");
}

}  // namespace

std::vector<TextRole> text_roles(const std::vector<Value>& inputs) {
  std::vector<TextRole> roles;
  std::vector<size_t> candidates;
  std::vector<size_t> named;
  for (const Value& input : inputs) {
    const bool free = role_by_name(input) == Unknown && is_per_token(input) && !input.encoding;
    if (free && is_integer(input.dtype)) candidates.push_back(roles.size());
    if (free && mentions(input.name, {"_ids", "tokens"})) named.push_back(roles.size());
    roles.push_back(role_by_name(input));
  }
  if (!named.empty()) {
    roles[named[0]] = Ids;
  } else if (candidates.size() == 1) {
    roles[candidates[0]] = Ids;
  }
  return roles;
}

TextInputs::TextInputs(std::vector<Value> inputs) : inputs_(std::move(inputs)), roles_(text_roles(inputs_)) {
  std::vector<std::string> unknown;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (roles_[i] == Unknown) unknown.push_back(described_input(inputs_[i]));
  }
  if (!unknown.empty() || !has(Ids)) {
    throw error(
        "{}; text fills input_ids, attention_mask, token_type_ids, position_ids and key-value caches, so give this "
        "model all its inputs in .npz files",
        unknown.empty() ? "no input takes token ids" : "text cannot fill the input " + join_some(unknown));
  }
  const Value& ids = inputs_[place_of(Ids)];
  if (ids.rank() == 2) batch_ = std::max<int64_t>(ids.shape.value()[0].size, 1);
  fixed_length_ = std::max<int64_t>(last_size(ids), 0);
  // --input-shape may have fixed only one of the inputs that go together.
  for (size_t i = 0; i < inputs_.size() && fixed_length_ == 0 && !has(Cache); ++i) {
    if (roles_[i] != UseCache && roles_[i] != LogitsKept) fixed_length_ = std::max<int64_t>(last_size(inputs_[i]), 0);
  }
}

/// Of the open sizes, one may be the batch and one the number of past tokens.
Shape TextInputs::cache_shape(const Value& input) const {
  const Dims& dims = input.shape.value();
  Shape shape = sizes_of(dims);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0 && mentions(dims[axis].name, {"batch"})) shape[axis] = static_cast<int64_t>(batch_);
  }
  const auto open = [](int64_t size) { return size < 0; };
  if (std::ranges::count_if(shape, open) == 2 && shape[0] < 0) shape[0] = static_cast<int64_t>(batch_);
  if (std::ranges::count_if(shape, open) > 1) {
    throw error("the cache {} leaves more than its batch and its length open; give it in .npz files",
                described_input(input));
  }
  std::ranges::replace_if(shape, open, 0);
  return shape;
}

Tensor TextInputs::per_token(size_t input, const std::vector<TokenIds>& rows, size_t length, int64_t pad) const {
  const Value& value = inputs_[input];
  const TextRole role = roles_[input];
  // The mask of a cache of fixed size is longer than the ids, and positions may be shared by the batch.
  const size_t width = last_size(value) > 0 ? last_size(value) : length;
  const size_t count = value.rank() == 1 || (value.rank() == 2 && value.shape.value()[0].size == 1) ? 1 : rows.size();
  std::vector<int64_t> elements;
  for (const TokenIds& row : std::span(rows).first(count)) {
    for (size_t i = 0; i < width; ++i) {
      if (role == Ids) elements.push_back(i < row.size() ? row[i] : pad);
      if (role == Mask) elements.push_back(i < row.size() ? 1 : 0);
      if (role == Types) elements.push_back(0);
      if (role == Positions) elements.push_back(static_cast<int64_t>(i));
    }
  }
  Shape shape{static_cast<int64_t>(width)};
  if (value.rank() != 1) shape.insert(shape.begin(), static_cast<int64_t>(count));
  return conform(Tensor(shape, std::move(elements)), value);
}

Sample TextInputs::fill(const std::vector<TokenIds>& rows, size_t length, int64_t pad) const {
  Sample sample;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Value& input = inputs_[i];
    if (roles_[i] == Cache) {
      sample.push_back(Tensor::zeros(input.dtype, cache_shape(input)));
    } else if (roles_[i] == UseCache || roles_[i] == LogitsKept) {
      sample.push_back(Tensor::zeros(input.dtype, Shape(input.shape ? input.rank() : 1, 1)));
    } else {
      sample.push_back(per_token(i, rows, length, pad));
    }
  }
  return sample;
}

}  // namespace bitwright
