// The one reader of users' JSON. Not installed.
#pragma once

#include <nlohmann/json.hpp>

#include "bitwright/base/plain_text.h"

namespace bitwright {

inline constexpr size_t kDeepestJson = 64;

/// Takes what plain_text() takes, and comments. Throws, naming the line, on broken syntax, on deep nesting and on a key
/// that an object has twice.
nlohmann::ordered_json parse_json(std::string_view content, size_t most_bytes = kMostSettingsBytes);

/// The same of a file, which the messages name.
nlohmann::ordered_json read_json(const Path& path);

}  // namespace bitwright
