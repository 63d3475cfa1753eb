// The TFLite and Circle schemas, as the build derived them (tools/derive_schema.py).
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bitwright/formats/tflite/file.h"

namespace bitwright::tflite_format {

enum class Kind : uint8_t { Signed, Unsigned, Float, Text, Table, Union };

struct FieldType {
  std::string name;
  Kind kind = Kind::Signed;  ///< Of the elements, in a list.
  bool list = false;
  size_t width = 0;  ///< Of a number, in bytes.
  /// Where the table's vtable holds its position. A union's tag has the entry before.
  uint16_t entry = 0;
  std::string target;  ///< The name of the table or union.
  int64_t default_integer = 0;
  float default_float = 0;

  bool is_bytes() const { return list && kind == Kind::Unsigned && width == 1; }
};

struct TableType {
  std::string name;
  std::vector<FieldType> fields;  ///< In the order of their slots, without the deprecated ones.
  size_t slots = 0;

  /// Null if there is none.
  const FieldType* field(std::string_view field_name) const;
};

/// The members of an enumeration or a union.
struct Enumeration {
  std::map<int64_t, std::string> names;
  std::map<std::string, int64_t, std::less<>> numbers;

  std::optional<std::string> name_of(int64_t number) const;
  std::optional<int64_t> number_of(std::string_view name) const;
};

struct Schema {
  std::string title;  ///< "TFLite" or "Circle".
  std::string identifier;
  std::map<std::string, TableType, std::less<>> tables;
  std::map<std::string, Enumeration, std::less<>> enumerations;

  const Enumeration& ops() const { return enumerations.at("BuiltinOperator"); }
  const Enumeration& tensor_types() const { return enumerations.at("TensorType"); }
};

const Schema& schema_of(Dialect dialect);

}  // namespace bitwright::tflite_format
