// Aligned text for a terminal. Everything that passes through here is made printable.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bitwright/report/report.h"

namespace bitwright {

using Lines = std::vector<std::string>;

/// Rows of cells as lines with aligned columns.
Lines aligned(const std::vector<Lines>& rows);

/// The first `most` lines, and one that counts the rest.
Lines capped(Lines lines, size_t most);

/// `label` in the margin, and `lines` beside it, wrapped; nothing without lines.
std::string section(std::string_view label, const Lines& lines);

/// A name with its middle cut out if it is long.
std::string shortened(std::string_view name, size_t most = 40);

/// "53 Conv", "2 Add": how often each word occurs, the most frequent first.
Lines tally(std::span<const std::string> words);

/// `arguments` as they are typed into a shell. One with a character that is not printable needs bash or zsh.
std::string shell_line(std::span<const std::string> arguments);

/// Name, type, shape and encoding.
Lines port_lines(std::span<const PortReport> ports);

}  // namespace bitwright
