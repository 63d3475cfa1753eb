#include "bitwright/report/layout.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr size_t kMargin = 11;
constexpr size_t kWidth = 100;
constexpr size_t kMostRows = 4;  // of one wrapped line

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

size_t width_of(std::string_view text) { return text.size() - std::ranges::count_if(text, continues_character); }

/// Breaks at spaces, and indents what follows the first row.
Lines wrapped(std::string_view line) {
  constexpr size_t kRoom = kWidth - kMargin;
  Lines rows;
  std::string indent;
  while (indent.size() + width_of(line) > kRoom) {
    const size_t space = line.rfind(' ', kRoom - indent.size());
    if (space == std::string_view::npos) break;
    rows.push_back(indent + std::string(trim(line.substr(0, space))));
    line = trim(line.substr(space));
    indent = "  ";
  }
  rows.push_back(indent + std::string(line));
  return rows;
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return c < 0x80 &&
           (std::isalnum(c) != 0 || std::string_view("-_./:=,+").find(static_cast<char>(c)) != std::string_view::npos);
  };
  // zsh expands a leading "=".
  if (!word.empty() && word[0] != '=' && std::ranges::all_of(word, is_plain)) return word;
  if (printable(word) == word) return fmt::format("'{}'", join(split(word, '\''), R"('\'')"));
  std::string bytes;
  for (const unsigned char c : word)
    bytes += is_plain(c) ? std::string(1, static_cast<char>(c)) : fmt::format("\\{:03o}", c);
  return fmt::format("$'{}'", bytes);
}

}  // namespace

Lines aligned(const std::vector<Lines>& rows) {
  std::vector<size_t> widths;
  for (const Lines& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(printable(row[i])));
  }
  Lines lines;
  for (const Lines& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      if (widths[i] > 0) line += cell + std::string(widths[i] - width_of(cell) + 2, ' ');
    }
    lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return lines;
}

Lines capped(Lines lines, size_t most) {
  if (lines.size() <= most + 1) return lines;
  const size_t rest = lines.size() - most;
  lines.resize(most);
  lines.push_back(fmt::format("and {} more", rest));
  return lines;
}

std::string section(std::string_view label, const Lines& lines) {
  std::string text;
  for (const std::string& line : lines) {
    for (const std::string& row : wrapped(shortened(line, kMostRows * (kWidth - kMargin)))) {
      text += fmt::format("{:{}}{}\n", text.empty() ? label : "", kMargin, row);
    }
  }
  return text;
}

std::string shortened(std::string_view name, size_t most) {
  std::string text = printable(name);
  if (width_of(text) <= most) return text;
  size_t head = most / 3;
  size_t tail = text.size() - (most - head - 3);
  while (head > 0 && continues_character(text[head])) --head;
  while (tail < text.size() && continues_character(text[tail])) ++tail;
  return text.substr(0, head) + "..." + text.substr(tail);
}

Lines tally(std::span<const std::string> words) {
  std::map<std::string_view, size_t> counts;
  for (const std::string& word : words) ++counts[word];
  std::vector<std::pair<std::string_view, size_t>> ranked(counts.begin(), counts.end());
  std::ranges::stable_sort(ranked, [](const auto& a, const auto& b) { return a.second > b.second; });
  Lines parts;
  for (const auto& [word, count] : ranked) parts.push_back(fmt::format("{} {}", count, shortened(word)));
  return parts;
}

std::string shell_line(std::span<const std::string> arguments) {
  Lines words;
  for (const std::string& argument : arguments) words.push_back(shell_word(argument));
  return join(words, " ");
}

Lines port_lines(std::span<const PortReport> ports) {
  std::vector<Lines> rows;
  for (const PortReport& port : ports) {
    const std::string encoding =
        port.scale ? fmt::format("scale {}, zero point {}", static_cast<float>(*port.scale), port.zero_point) : "";
    rows.push_back({shortened(port.name), port.type, port.shape, encoding});
  }
  return aligned(rows);
}

}  // namespace bitwright
