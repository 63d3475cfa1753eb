// A node's attributes. The file holds each as Python would print it: "(3, 3)", "True", "None".
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright::mxnet_format {

inline constexpr int64_t kMostAxes = 32;

/// "None" counts as absent. Without a default, an absent attribute is an error, as is one that does not parse.
class Settings {
 public:
  void set(const std::string& key, std::string_view text);
  bool has(const std::string& key) const { return texts_.contains(key); }

  std::string text(const std::string& key, const std::optional<std::string>& otherwise = {}) const;
  /// One of `choices`, of which the first is the default.
  std::string choice(const std::string& key, const std::vector<std::string>& choices) const;
  bool flag(const std::string& key, bool otherwise = false) const;
  double number(const std::string& key, std::optional<double> otherwise = {}) const;
  int64_t integer(const std::string& key, std::optional<int64_t> otherwise = {}) const;
  int64_t positive(const std::string& key, std::optional<int64_t> otherwise = {}) const;
  int64_t axis(const std::string& key, std::optional<int64_t> otherwise = {}) const;

  /// Empty when absent. A lone number is a tuple of one.
  std::vector<std::optional<int64_t>> tuple_with_gaps(const std::string& key) const;
  Shape tuple(const std::string& key) const;
  Shape axes(const std::string& key) const;
  /// `count` numbers that are `least` or more; all `least` when the tuple is absent or empty.
  Shape per_axis(const std::string& key, size_t count, int64_t least) const;

 private:
  [[noreturn]] void reject(const std::string& key, std::string_view expected) const;

  std::map<std::string, std::string> texts_;
};

}  // namespace bitwright::mxnet_format
