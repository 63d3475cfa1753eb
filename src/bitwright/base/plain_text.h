// Text files as editors and spreadsheets save them.
#pragma once

#include <string>
#include <string_view>

#include "bitwright/base/files.h"

namespace bitwright {

inline constexpr size_t kMostSettingsBytes = 16'000'000;  ///< Recipes, range tables and configurations.
inline constexpr size_t kMostListBytes = 256'000'000;     ///< What has an entry for each sample, or is a model.

/// `content` without a byte-order mark. Throws if it is longer than `most_bytes`, or holds a null, as UTF-16 does.
std::string_view plain_text(std::string_view content, size_t most_bytes);

/// The same of a file, which the messages name.
std::string read_plain_text(const Path& path, size_t most_bytes);

/// Cuts the first line from `text`, and returns it without its LF, CRLF or CR.
std::string_view take_line(std::string_view& text);

}  // namespace bitwright
