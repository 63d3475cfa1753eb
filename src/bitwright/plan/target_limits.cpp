// The key `limits` of a target's JSON.
#include "bitwright/plan/limits.h"
#include "bitwright/plan/target_fields.h"

namespace bitwright::target_file {
namespace {

/// A number is the most that is allowed, and a list holds the only values.
Bound bound_of(Bound::Of of, const std::string& subject, const Json& json, const std::string& where) {
  Bound bound{.of = of, .subject = subject};
  if (of == Bound::Of::Input && json == "constant") return bound;
  if (json.is_number()) {
    bound.most = json.get<double>();
    return bound;
  }
  const auto is_value = [](const Json& own) { return own.is_number() || own.is_string(); };
  if (!json.is_array() || json.empty() || !std::all_of(json.begin(), json.end(), is_value)) {
    throw error("'{}' of {} cannot be {}; give the highest value, or a list of those that are allowed", subject, where,
                json.dump());
  }
  for (const Json& own : json) {
    bound.choices.push_back(own.is_number() ? Bound::Reading(own.get<double>()) : lower_case(own.get<std::string>()));
  }
  return bound;
}

bool is_index(const std::string& text) {
  return !text.empty() && text.size() < 4 && text.find_first_not_of("0123456789") == std::string::npos;
}

Limit limit_of(const std::string& selector, const Json& json) {
  using enum Bound::Of;
  using Entries = std::map<std::string, Json>;
  const std::string where = fmt::format("the limits of '{}'", selector);
  Fields fields(json, where);
  const std::optional<OpSelector> selected = op_selector(selector);
  if (!selected) throw error("'{}' of 'limits' selects no op; write OP or OP:ATTRIBUTE=VALUE", selector);
  Limit limit{selected->op, selected->attribute, lower_case(selected->value)};
  const std::vector<std::string> measures = measure_names();
  for (const std::string& name : measures) {
    if (const Json* own = fields.find(name)) limit.bounds.push_back(bound_of(Measure, name, *own, where));
  }
  for (const auto& [glob, own] : fields.get<Entries>("attributes")) {
    limit.bounds.push_back(bound_of(Attribute, glob, own, where));
  }
  for (const auto& [index, own] : fields.get<Entries>("inputs")) {
    if (!is_index(index)) throw error("'{}' of {} is not the index of an input", index, where);
    limit.bounds.push_back(bound_of(Input, index, own, where));
  }
  for (const std::string& name : fields.get<std::vector<std::string>>("equal")) {
    const bool is_measure = std::ranges::count(measures, name) > 0;
    limit.bounds.push_back({.of = is_measure ? Measure : Attribute, .subject = name, .equal = true});
  }
  limit.advice = fields.get<std::string>("advice");
  fields.finish();
  return limit;
}

}  // namespace

std::vector<Limit> limits_of(const Json& json) {
  if (!json.is_object()) throw error("'limits' must be an object");
  std::vector<Limit> limits;
  for (const auto& [selector, own] : json.items()) limits.push_back(limit_of(selector, own));
  return limits;
}

}  // namespace bitwright::target_file
