#include "bitwright/formats/tflite/op_options.h"

#include "bitwright/base/text.h"

namespace bitwright::tflite_format {
namespace {

/// The ops whose table is not named after them.
const std::map<std::string, std::string> kSharedTables{
    {"AVERAGE_POOL_2D", "Pool2DOptions"},
    {"MAX_POOL_2D", "Pool2DOptions"},
    {"L2_POOL_2D", "Pool2DOptions"},
    {"MEAN", "ReducerOptions"},
    {"SUM", "ReducerOptions"},
    {"REDUCE_ALL", "ReducerOptions"},
    {"REDUCE_ANY", "ReducerOptions"},
    {"REDUCE_MAX", "ReducerOptions"},
    {"REDUCE_MIN", "ReducerOptions"},
    {"REDUCE_PROD", "ReducerOptions"},
    {"MULTINOMIAL", "RandomOptions"},
    {"RANDOM_STANDARD_NORMAL", "RandomOptions"},
    {"RANDOM_UNIFORM", "RandomOptions"},
    {"CONV_3D_TRANSPOSE", "Conv3DOptions"},
    {"L2_NORMALIZATION", "L2NormOptions"},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", "SequenceRNNOptions"},
};

bool names_bodies(const FieldType& field) {
  return field.name.find("subgraph") != std::string::npos || field.name == "called_computations";
}

std::optional<Attribute> to_attribute(const Record& options, const FieldType& field) {
  const std::string& name = field.name;
  if (!options.has(name) && (field.list || field.kind == Kind::Text)) return std::nullopt;
  if (names_bodies(field)) {
    const Integers ids = field.list ? options.get<Integers>(name) : Integers{options.integer(name)};
    return Bodies{{ids.begin(), ids.end()}};
  }
  if (field.is_bytes()) return std::string(as_text(options.get<Bytes>(name)));
  if (field.kind == Kind::Text) return options.get<std::string>(name);
  if (field.kind == Kind::Float) {
    if (field.list) return options.get<Floats>(name);
    return options.has(name) ? options.get<float>(name) : field.default_float;
  }
  if (field.list) return options.get<Integers>(name);
  return options.integer(name, field.default_integer);
}

template <class T>
const T& held(const Attribute& attribute, const FieldType& field) {
  const T* found = std::get_if<T>(&attribute);
  if (found == nullptr) throw error("its attribute '{}' is of the wrong kind", field.name);
  return *found;
}

Field to_field(const Attribute& attribute, const FieldType& field) {
  if (names_bodies(field)) {
    const std::vector<BodyId>& ids = held<Bodies>(attribute, field).ids;
    if (field.list) return Integers(ids.begin(), ids.end());
    return int64_t{ids.at(0)};
  }
  if (field.is_bytes()) return Bytes::of(held<std::string>(attribute, field));
  if (field.kind == Kind::Text) return held<std::string>(attribute, field);
  if (field.kind == Kind::Float) {
    if (field.list) return held<Floats>(attribute, field);
    return held<float>(attribute, field);
  }
  if (field.list) return held<Integers>(attribute, field);
  return held<int64_t>(attribute, field);
}

const FieldType* find_field(const std::string& table, const std::string& name) {
  for (const Dialect dialect : {Dialect::TfLite, Dialect::Circle}) {
    const auto& tables = schema_of(dialect).tables;
    const auto found = tables.find(table);
    if (found != tables.end() && found->second.field(name) != nullptr) return found->second.field(name);
  }
  return nullptr;
}

/// The tables that have fields, by their names in lower case.
std::map<std::string, std::string> tables_by_spelling() {
  std::map<std::string, std::string> names;
  for (const Dialect dialect : {Dialect::TfLite, Dialect::Circle}) {
    for (const auto& [name, table] : schema_of(dialect).tables) {
      if (!table.fields.empty()) names[lower_case(name)] = name;
    }
  }
  return names;
}

}  // namespace

Attributes to_attributes(const Record& options, const Schema& schema) {
  Attributes attributes;
  for (const FieldType& field : schema.tables.at(options.table).fields) {
    if (auto attribute = to_attribute(options, field)) attributes.emplace_back(field.name, std::move(*attribute));
  }
  return attributes;
}

std::string option_table_of(const std::string& op) {
  if (kSharedTables.contains(op)) return kSharedTables.at(op);
  static const std::map<std::string, std::string> tables = tables_by_spelling();
  std::string spelling = lower_case(op) + "options";
  std::erase(spelling, '_');
  return tables.contains(spelling) ? tables.at(spelling) : "";
}

Record to_options(const Node& node, const std::string& table) {
  Record options{.table = table};
  for (const auto& [name, attribute] : node.attributes) {
    const FieldType* type = find_field(table, name);
    if (type == nullptr) continue;
    Field field = to_field(attribute, *type);
    const auto* number = std::get_if<int64_t>(&field);
    if (number == nullptr || *number != type->default_integer) options.set(name, std::move(field));
  }
  return options;
}

}  // namespace bitwright::tflite_format
