#include "bitwright/api/recipe.h"

#include "bitwright/api/options.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/json_text.h"

namespace bitwright {
namespace {

// Ordered, because the last match among layers wins.
using Json = nlohmann::ordered_json;
using Form = Option::Form;

constexpr int kVersion = 1;

void check_version(const Json& version) {
  if (!version.is_number_integer() || version < 1) throw usage_error("'version' must be {}", kVersion);
  if (version > kVersion) {
    throw usage_error("the recipe has version {}, and this bitwright reads up to {}; upgrade it", version.dump(),
                      kVersion);
  }
}

bool holds_text(const Option& option) {
  Recipe recipe;
  const Option::Field field = option.field(recipe);
  return std::holds_alternative<std::string*>(field) || std::holds_alternative<std::vector<std::string>*>(field);
}

bool is_list_of_numbers(const Json& value) {
  return value.is_array() && !value.empty() &&
         std::all_of(value.begin(), value.end(), [](const Json& entry) { return entry.is_number(); });
}

/// One value as the command line would spell it.
std::string text_of(const Option& option, const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean() && option.is_switch()) return value.dump();
  if (value.is_number() && (!holds_text(option) || option.form == Form::Pixels)) return value.dump();
  if (is_list_of_numbers(value) && (option.form == Form::Pixels || option.form == Form::NamedWord)) {
    std::vector<std::string> sizes;
    for (const Json& size : value) sizes.push_back(size.dump());
    return join(sizes, "x");
  }
  throw usage_error("'{}' takes {}, not this {}", option.name, option.is_switch() ? "true or false" : option.hint,
                    value.type_name());
}

void read_option(Recipe& recipe, const Option& option, const Json& value) {
  reset_option(recipe, option);
  if (value.is_null()) return;
  const bool named = option.form == Form::NamedWord;
  if (value.is_object() && (named || option.form == Form::Pair)) {
    for (const auto& [name, entry] : value.items()) set_option(recipe, option, name + "=" + text_of(option, entry));
  } else if (value.is_array() && option.is_list() && !(named && is_list_of_numbers(value))) {
    for (const Json& entry : value) set_option(recipe, option, text_of(option, entry));
  } else {
    set_option(recipe, option, text_of(option, value));
  }
}

}  // namespace

Recipe recipe_from_json(const std::string& text, const std::string& source, Recipe base) {
  try {
    const Json object = parse_json(text);
    if (!object.is_object()) throw usage_error(R"(a recipe is a JSON object, such as {{"precision": "int8"}})");
    if (object.contains("version")) check_version(object["version"]);
    for (const auto& [key, value] : object.items()) {
      if (key != "version") read_option(base, option_named(key), value);
    }
    validate(base);
    return base;
  } catch (const Error& failure) {
    throw usage_error("{}: {}", source, failure.what());
  }
}

std::string to_json(const Recipe& recipe) {
  validate(recipe);
  Json object = {{"version", kVersion}};
  for (const Option& option : options()) {
    if (!option.saved || is_idle(recipe, option)) continue;
    Json values = Json::array();
    for (const std::string& value : option_values(recipe, option)) {
      values.push_back(holds_text(option) ? Json(value) : Json::parse(value));
    }
    if (!values.empty()) object[option.name] = option.is_list() ? values : values.front();
  }
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace bitwright
