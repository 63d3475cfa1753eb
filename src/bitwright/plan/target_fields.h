// What the readers of a target's JSON share. Not installed.
#pragma once

#include <nlohmann/json.hpp>

#include "bitwright/base/text.h"
#include "bitwright/plan/target.h"

namespace bitwright::target_file {

using Json = nlohmann::ordered_json;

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
    const auto refusal = [&] { return error("'{}' of {} cannot be {}", key, where_, value->dump()); };
    try {
      T result = value->get<T>();
      if (std::is_integral_v<T> && Json(result) != *value) throw refusal();  // It would be cut to fit.
      return result;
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
