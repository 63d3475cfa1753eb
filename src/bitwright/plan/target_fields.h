// What the readers of a target's JSON share. Not installed.
#pragma once

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "bitwright/base/text.h"
#include "bitwright/plan/target.h"

namespace bitwright::target_file {

using Json = nlohmann::ordered_json;

/// Whether T holds the numbers in `value` as they are. The library would cut 7.5 to 7, and wrap 2^32 round to 0.
template <class T>
bool fits(const Json& value) {
  if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>) {
    const auto number = value.get<double>();
    return std::abs(number) < static_cast<double>(std::numeric_limits<T>::max()) &&
           (std::is_floating_point_v<T> || number == std::trunc(number));
  } else if constexpr (requires { typename T::first_type; }) {
    return fits<typename T::first_type>(value.at(0)) && fits<typename T::second_type>(value.at(1));
  } else if constexpr (requires { typename T::mapped_type; }) {
    return std::all_of(value.begin(), value.end(), fits<typename T::mapped_type>);
  } else if constexpr (requires(T list) { list.emplace_back(); } && !std::is_same_v<T, Json>) {
    return std::all_of(value.begin(), value.end(), fits<typename T::value_type>);
  } else {
    return true;
  }
}

/// One JSON object, which remembers the keys that were asked for so that it can refuse the others.
class Fields {
 public:
  Fields(const Json& object, std::string where) : object_(&object), where_(std::move(where)) {
    if (!object.is_object()) throw error("{} must be an object", where_);
  }

  const Json* find(const std::string& key) {
    known_.push_back(key);
    return object_->contains(key) && !object_->at(key).is_null() ? &object_->at(key) : nullptr;
  }

  template <class T>
  T get(const std::string& key, T otherwise = {}) {
    const Json* value = find(key);
    if (value == nullptr) return otherwise;
    const auto refusal = [&] { return error("'{}' of {} cannot be {:.200}", key, where_, value->dump()); };
    try {
      if (!fits<T>(*value)) throw refusal();
      return value->get<T>();
    } catch (const Json::exception&) {
      throw refusal();
    }
  }

  /// The position of the key's text among `names`.
  template <class Enum>
  Enum choice(const std::string& key, const std::vector<std::string>& names, Enum otherwise) {
    const std::string name = lower_case(get(key, names[static_cast<size_t>(otherwise)]));
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw error("'{}' of {} is '{}'; use one of {}", key, where_, name, join(names));
    return static_cast<Enum>(found - names.begin());
  }

  void finish() const {
    for (const auto& [key, value] : object_->items()) {
      if (std::ranges::count(known_, key) == 0) {
        throw error("{} has the unknown key '{}'{}", where_, key, suggestion(key, known_));
      }
    }
  }

 private:
  const Json* object_;
  std::string where_;
  std::vector<std::string> known_;
};

/// From the value of the key `limits`.
std::vector<Limit> limits_of(const Json& json);

}  // namespace bitwright::target_file
