// The configuration file of Samsung ONE's tools.
#include <algorithm>

#include "bitwright/base/plain_text.h"
#include "bitwright/base/text.h"
#include "bitwright/cli/one_flags.h"

namespace bitwright::one {
namespace {

bool is_true(const std::string& key, const std::string& value) {
  const std::string word = lower_case(value);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  throw error("{} is '{}'; use True or False", key, value);
}

/// The entries of one section. A switch that is off has the value "", so that it still hides a default.
using Entries = std::map<std::string, std::vector<std::string>>;

void add_entry(Entries& entries, std::string_view line, const std::vector<Flag>& table) {
  const size_t mark = line.find_first_of("=:");
  if (mark == std::string_view::npos) throw error("'{}' is not of the form key=value", line);
  const std::string key(trim(line.substr(0, mark)));
  const std::string value(trim(line.substr(mark + 1)));
  const auto flag = std::ranges::find(table, key, &Flag::name);
  if (flag == table.end()) {
    std::vector<std::string> names;
    for (const Flag& known : table) names.push_back(known.name);
    throw error("there is no option '{}'{}", key, suggestion(key, names));
  }
  if (entries.contains(key) && !flag->repeats) throw error("{} is given twice", key);
  entries[key].push_back(!flag->values.empty() || value.empty() || is_true(key, value) ? value : "");
}

}  // namespace

Flags read_section(const Path& path, const std::string& section, const std::vector<Flag>& table) {
  const std::string text = read_plain_text(path, kMostSettingsBytes);
  std::map<std::string, Entries> sections;
  std::string current;
  size_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    ++number;
    const std::string_view line = trim(take_line(rest));
    if (line.empty() || line[0] == '#' || line[0] == ';') continue;
    try {
      if (line[0] == '[' && line.find(']') != std::string_view::npos) {
        current = trim(line.substr(1, line.find(']') - 1));
        sections[current];
      } else if (current.empty()) {
        throw error("expected a section such as [{}]", section);
      } else if (current == section) {
        add_entry(sections[current], line, table);
      } else if (current == "DEFAULT") {
        // Other tools read this section too.
        const std::string_view key = trim(line.substr(0, line.find_first_of("=:")));
        if (std::ranges::count(table, key, &Flag::name) > 0) add_entry(sections[current], line, table);
      }
    } catch (const Error& failure) {
      throw error("{}, line {}: {}", path.string(), number, failure.what());
    }
  }
  if (!sections.contains(section)) throw error("{}: it has no section [{}]", path.string(), section);
  sections[section].merge(sections["DEFAULT"]);
  Flags flags;
  for (const auto& [key, values] : sections[section]) {
    if (!values.back().empty()) flags.add(key, values);
  }
  return flags;
}

}  // namespace bitwright::one
