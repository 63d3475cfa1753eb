// A flatbuffer table as plain data. Fields go by name, so a record read with one schema can be written with the other.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bitwright/formats/tflite/schema.h"

namespace bitwright::tflite_format {

struct Record;
using Integers = std::vector<int64_t>;
using Floats = std::vector<float>;
using Records = std::vector<Record>;
/// A list of uint8 or bool is Bytes. A nested table or union is a list of one record.
using Field = std::variant<int64_t, float, std::string, Integers, Floats, Bytes, Records>;

struct Record {
  std::string table;  ///< The name of its type. Only a union's member needs it.
  std::map<std::string, Field, std::less<>> fields;

  bool has(std::string_view name) const { return fields.contains(name); }
  int64_t integer(std::string_view name, int64_t otherwise = 0) const;
  /// An empty T when the field is absent.
  template <class T>
  const T& get(std::string_view name) const {
    static const T empty{};
    const auto found = fields.find(name);
    return found != fields.end() ? std::get<T>(found->second) : empty;
  }
  /// A nested table; an empty one when it is absent.
  const Record& child(std::string_view name) const;

  void set(std::string_view name, Field field);
  void set_child(std::string_view name, Record record);
  void erase(std::string_view name);
  /// get(), and erases the field.
  template <class T>
  T take(std::string_view name) {
    const auto found = fields.find(name);
    if (found == fields.end()) return {};
    T taken = std::move(std::get<T>(found->second));
    fields.erase(found);
    return taken;
  }
  Record take_child(std::string_view name);
};

/// The root table, without the fields that hold their default. Checks every offset and size, and throws for a field or
/// union member that the schema does not know. Bytes stay where they are in `file`.
Record decode_model(const Bytes& file, const Schema& schema);

/// Throws for a field or a number that the schema cannot hold.
Bytes encode_model(const Record& model, const Schema& schema);
/// Throws what encode_model() would throw for a record of type `table` and those inside it.
void require_encodable(const Record& record, const std::string& table, const Schema& schema);

/// To and from the `extra` fields of a graph. The text never leaves the process.
std::string pack(const Record& record);
Record unpack(std::string_view extra);

}  // namespace bitwright::tflite_format
