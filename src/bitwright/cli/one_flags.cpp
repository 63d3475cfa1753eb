#include "bitwright/cli/one_flags.h"

#include <CLI/CLI.hpp>
#include <cmath>

#include "bitwright/base/text.h"

namespace bitwright::one {
namespace {

template <class T>
T parse(const std::string& flag, const std::string& text, std::string_view noun) {
  const std::optional<T> value = number_in<T>(text.substr(text.starts_with('+') ? 1 : 0));
  if (!value || !std::isfinite(*value)) throw usage_error("--{}: '{}' is not {}", flag, text, noun);
  return *value;
}

template <class T>
T within(const std::string& flag, T value, T low, T high) {
  if (value < low || value > high) throw usage_error("--{} is {}; it must be from {} to {}", flag, value, low, high);
  return value;
}

CLI::Option* declare(CLI::App& app, const Flag& flag) {
  if (flag.positional) return app.add_option(flag.name)->description(flag.help)->type_name("");
  const std::string names = (flag.letter.empty() ? "" : "-" + flag.letter + ",") + "--" + flag.name;
  if (flag.values.empty()) return app.add_flag(names)->description(flag.help)->disable_flag_override();
  return app.add_option(names)
      ->description(flag.help)
      ->option_text(flag.values)
      ->type_size(static_cast<int>(split(flag.values, ' ').size()))
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

}  // namespace

double parse_number(const std::string& flag, const std::string& text) { return parse<double>(flag, text, "a number"); }

int64_t parse_integer(const std::string& flag, const std::string& text) {
  return parse<int64_t>(flag, text, "a whole number");
}

void Flags::add(const std::string& name, const std::vector<std::string>& values) {
  std::ranges::copy(values, std::back_inserter(values_[name]));
}

std::vector<std::string> Flags::all(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>{};
}

std::string Flags::text(const std::string& name, const std::string& otherwise) const {
  return has(name) ? values_.at(name).back() : otherwise;
}

std::string Flags::required(const std::string& name) const {
  if (text(name).empty()) throw usage_error("--{} is required; see --help", name);
  return text(name);
}

double Flags::number(const std::string& name, double otherwise, double low, double high) const {
  return has(name) ? within(name, parse_number(name, text(name)), low, high) : otherwise;
}

int64_t Flags::integer(const std::string& name, int64_t otherwise, int64_t low, int64_t high) const {
  return has(name) ? within(name, parse_integer(name, text(name)), low, high) : otherwise;
}

Flags parse_flags(const std::string& program, const std::string& description, const std::vector<Flag>& table,
                  const std::vector<std::string>& arguments) {
  CLI::App app(description, "bitwright " + program);
  app.get_formatter()->column_width(44);
  std::vector<CLI::Option*> options;
  for (const Flag& flag : table) options.push_back(declare(app, flag));
  Flags flags;
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForHelp&) {
    flags.add("help", {app.help()});
    return flags;
  } catch (const CLI::ParseError& failure) {
    throw usage_error("{}; see 'bitwright {} --help'", failure.what(), program);
  }
  for (size_t i = 0; i < table.size(); ++i) {
    const std::vector<std::string>& values = options[i]->results();
    if (values.empty()) continue;
    const size_t count = std::max<size_t>(split(table[i].values, ' ').size(), 1);
    if (values.size() % count != 0 || (count > 1 && values.size() > count && !table[i].repeats)) {
      throw usage_error("--{} takes {}", table[i].name, table[i].values);
    }
    flags.add(table[i].name, values);
  }
  return flags;
}

}  // namespace bitwright::one
