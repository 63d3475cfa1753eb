// Options to and from text, and the check of their values.
#include <algorithm>
#include <cmath>
#include <map>

#include "bitwright/api/options.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using Words = std::vector<std::string>;
using Form = Option::Form;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

std::optional<double> parse_size(std::string_view text) {
  static const std::map<std::string, double> units = {
      {"", 1},    {"b", 1},    {"k", 1e3},      {"kb", 1e3},     {"m", 1e6},      {"mb", 1e6},
      {"g", 1e9}, {"gb", 1e9}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30},
  };
  const size_t unit_start = text.find_last_of("0123456789") + 1;
  const auto number = parse_number(text.substr(0, unit_start));
  const auto unit = units.find(lower_case(trim(text.substr(unit_start))));
  if (!number || unit == units.end()) return std::nullopt;
  return std::round(*number * unit->second);
}

template <class T>
T required(std::optional<T> value, const Option& option, std::string_view text, std::string_view wanted) {
  if (!value) throw usage_error("{} '{}': give {}", option.flag(), text, wanted);
  return *value;
}

/// Where the word of NAME=WORD starts.
size_t word_start(const Option& option, std::string_view text) {
  return option.form == Form::NamedWord ? text.rfind('=') + 1 : 0;
}

std::string normalised(const Option& option, std::string_view text) {
  if (option.form != Form::Word && option.form != Form::NamedWord && option.form != Form::Pixels) {
    return std::string(text);
  }
  const size_t start = word_start(option, text);
  return std::string(text.substr(0, start)) + lower_case(trim(text.substr(start)));
}

Words entries_of(const Option& option, std::string_view text) {
  if (option.form != Form::Commas) return {normalised(option, text)};
  Words entries = split(text, ',');
  for (std::string& entry : entries) entry = std::string(trim(entry));
  return entries;
}

std::string problem_with(const Option& option, const std::string& value) {
  if (value.empty()) return "the value is empty";
  if (value.find('\0') != std::string::npos) return "the value holds a null character";
  if (option.form == Form::NamedWord && value.front() == '=') return "a name is missing before the =";
  if (std::string problem = option.problem != nullptr ? option.problem(value) : ""; !problem.empty()) return problem;
  const std::string word = value.substr(word_start(option, value));
  if (option.choices.empty() || std::ranges::count(option.choices, word) > 0) return "";
  return "choose one of " + join(option.choices);
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  const auto number = number_in<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::string Option::flag() const {
  std::string text = "--" + name;
  std::ranges::replace(text, '_', '-');
  return text;
}

bool Option::is_switch() const {
  Recipe recipe;
  return std::holds_alternative<bool*>(field(recipe));
}

bool Option::is_list() const {
  Recipe recipe;
  return std::holds_alternative<Words*>(field(recipe)) || std::holds_alternative<std::vector<float>*>(field(recipe));
}

void set_option(Recipe& recipe, const Option& option, std::string_view text) {
  if (text.empty() && !option.is_list()) return reset_option(recipe, option);
  const Overloaded set = {
      [&](std::string* value) { *value = normalised(option, text); },
      [&](Words* values) { std::ranges::move(entries_of(option, text), std::back_inserter(*values)); },
      [&](std::vector<float>* values) {
        for (const std::string& entry : entries_of(option, text)) {
          values->push_back(required(number_in<float>(entry), option, text, "numbers joined by commas"));
        }
      },
      [&](bool* value) {
        if (text != "true" && text != "false") throw usage_error("{} '{}': give true or false", option.flag(), text);
        *value = text == "true";
      },
      [&](int64_t* value) { *value = required(number_in<int64_t>(text), option, text, "a whole number"); },
      [&](std::optional<double>* value) {
        *value = option.form == Form::Size ? required(parse_size(text), option, text, "a size such as 25MB or 3.5MiB")
                                           : required(parse_number(text), option, text, "a number");
      },
  };
  std::visit(set, option.field(recipe));
}

void reset_option(Recipe& recipe, const Option& option) {
  Recipe defaults;
  std::visit([&](auto* value) { *value = *std::get<decltype(value)>(option.field(defaults)); }, option.field(recipe));
}

Words option_values(const Recipe& recipe, const Option& option) {
  const Overloaded texts = {
      [](std::string* value) { return value->empty() ? Words{} : Words{*value}; },
      [](Words* values) { return *values; },
      [](std::vector<float>* values) {
        Words words;
        for (const float value : *values) words.push_back(fmt::to_string(value));
        return words;
      },
      [](bool* value) { return *value ? Words{"true"} : Words{}; },
      [](int64_t* value) { return Words{fmt::to_string(*value)}; },
      [](std::optional<double>* value) { return *value ? Words{fmt::to_string(**value)} : Words{}; },
  };
  Recipe copy = recipe;
  return std::visit(texts, option.field(copy));
}

bool is_idle(const Recipe& recipe, const Option& option) {
  const bool is_rare = option.commands == Option::Train || option.name == "held_out";
  return is_rare && option_values(recipe, option) == option_values({}, option);
}

void validate(const Recipe& recipe) {
  for (const Option& option : options()) {
    for (const std::string& value : option_values(recipe, option)) {
      const std::string problem = problem_with(option, value);
      if (!problem.empty()) throw usage_error("{} '{}': {}", option.flag(), value, problem);
    }
  }
}

}  // namespace bitwright
