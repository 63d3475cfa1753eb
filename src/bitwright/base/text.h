// Text for people: messages, names and sizes.
#pragma once

#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitwright/base/error.h"

namespace bitwright {

/// `text` with control characters and broken UTF-8 escaped, so that a name from a file cannot steer a terminal.
std::string printable(std::string_view text);

/// `throw error("{}: ...", name)`.
template <class... Args>
Error error(fmt::format_string<Args...> format, Args&&... args) {
  return Error(printable(fmt::vformat(format.get(), fmt::make_format_args(args...))));
}

template <class... Args>
Error usage_error(fmt::format_string<Args...> format, Args&&... args) {
  return Error(printable(fmt::vformat(format.get(), fmt::make_format_args(args...))), Error::Kind::Usage);
}

/// Runs `action`, and puts `place` in front of the message of any input error.
template <class Action>
auto at_place(const std::string& place, Action action) {
  try {
    return action();
  } catch (const Error& failure) {
    if (failure.kind() != Error::Kind::Input) throw;
    throw Error(printable(place) + ": " + failure.what());
  }
}

/// The number that all of `text` spells, if `Number` can hold it.
template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data(), end, number);
  return failure == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::string lower_case(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// "a, b, c and 4 more".
std::string join_some(std::span<const std::string> parts, size_t most = 3);

/// "1 sample", "2 samples".
std::string counted(size_t count, std::string_view noun);

/// "46.8 MB", in powers of 1000.
std::string size_text(uint64_t bytes);

/// Whether all of `text` matches `pattern`, in which `*` is any run of characters and `?` any one.
bool matches_glob(std::string_view pattern, std::string_view text);

/// "; did you mean 'a' or 'b'?" for the names closest to `wanted`; empty when there are no names.
std::string suggestion(std::string_view wanted, std::span<const std::string> names);

}  // namespace bitwright
