#include "bitwright/formats/mxnet/settings.h"

#include <algorithm>

#include "bitwright/base/text.h"

namespace bitwright::mxnet_format {
namespace {

constexpr int64_t kLargestInteger = int64_t{1} << 31;

std::optional<int64_t> parse_integer(std::string_view text) {
  if (text.ends_with('L')) text.remove_suffix(1);  // Python 2 printed long integers so.
  const auto value = number_in<int64_t>(text);
  return value && *value >= -kLargestInteger && *value <= kLargestInteger ? value : std::nullopt;
}

bool is_axis_number(int64_t axis) { return axis >= -kMostAxes && axis < kMostAxes; }

}  // namespace

void Settings::set(const std::string& key, std::string_view text) {
  if (trim(text) == "None") {
    texts_.erase(key);
  } else {
    texts_[key] = trim(text);
  }
}

void Settings::reject(const std::string& key, std::string_view expected) const {
  if (!has(key)) throw error("the attribute '{}' is missing", key);
  throw error("the attribute '{}' is '{:.80}', but must be {}", key, texts_.at(key), expected);
}

std::string Settings::text(const std::string& key, const std::optional<std::string>& otherwise) const {
  if (has(key)) return texts_.at(key);
  if (!otherwise) reject(key, "");
  return *otherwise;
}

std::string Settings::choice(const std::string& key, const std::vector<std::string>& choices) const {
  std::string chosen = text(key, choices.front());
  if (std::ranges::count(choices, chosen) == 0) reject(key, "one of " + join(choices));
  return chosen;
}

bool Settings::flag(const std::string& key, bool otherwise) const {
  if (!has(key)) return otherwise;
  const std::string word = lower_case(text(key));
  if (word != "true" && word != "1" && word != "false" && word != "0") reject(key, "True or False");
  return word == "true" || word == "1";
}

double Settings::number(const std::string& key, std::optional<double> otherwise) const {
  const std::optional<double> value = has(key) ? number_in<double>(text(key)) : otherwise;
  if (!value) reject(key, "a number");
  return *value;
}

int64_t Settings::integer(const std::string& key, std::optional<int64_t> otherwise) const {
  const std::optional<int64_t> value = has(key) ? parse_integer(text(key)) : otherwise;
  if (!value) reject(key, "a whole number of 32 bits");
  return *value;
}

int64_t Settings::positive(const std::string& key, std::optional<int64_t> otherwise) const {
  const int64_t value = integer(key, otherwise);
  if (value < 1) reject(key, "1 or more");
  return value;
}

int64_t Settings::axis(const std::string& key, std::optional<int64_t> otherwise) const {
  const int64_t value = integer(key, otherwise);
  if (!is_axis_number(value)) reject(key, fmt::format("one of at most {} axes", kMostAxes));
  return value;
}

std::vector<std::optional<int64_t>> Settings::tuple_with_gaps(const std::string& key) const {
  std::string inner = text(key, "");
  if (inner.size() >= 2 && (inner.front() == '(' || inner.front() == '[')) {
    if (inner.back() != ')' && inner.back() != ']') reject(key, "a tuple of whole numbers");
    inner = inner.substr(1, inner.size() - 2);
  }
  if (std::ranges::count(inner, ',') > 2 * kMostAxes) reject(key, fmt::format("for at most {} axes", kMostAxes));
  std::vector<std::string> parts = split(inner, ',');
  if (!parts.empty() && trim(parts.back()).empty()) parts.pop_back();
  std::vector<std::optional<int64_t>> entries;
  for (const std::string& part : parts) {
    entries.push_back(parse_integer(trim(part)));
    if (!entries.back() && trim(part) != "None") reject(key, "a tuple of whole numbers of 32 bits");
  }
  return entries;
}

Shape Settings::tuple(const std::string& key) const {
  Shape numbers;
  for (const std::optional<int64_t>& entry : tuple_with_gaps(key)) {
    if (!entry) reject(key, "a tuple of whole numbers");
    numbers.push_back(*entry);
  }
  return numbers;
}

Shape Settings::axes(const std::string& key) const {
  Shape numbers = tuple(key);
  if (!std::ranges::all_of(numbers, is_axis_number)) reject(key, fmt::format("among at most {} axes", kMostAxes));
  return numbers;
}

Shape Settings::per_axis(const std::string& key, size_t count, int64_t least) const {
  Shape numbers = tuple(key);
  if (numbers.empty()) numbers.assign(count, least);
  if (numbers.size() < count || std::ranges::any_of(numbers, [&](int64_t number) { return number < least; })) {
    reject(key, fmt::format("{} of {} or more", counted(count, "number"), least));
  }
  numbers.resize(count);
  return numbers;
}

}  // namespace bitwright::mxnet_format
