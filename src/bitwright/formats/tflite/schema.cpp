#include "bitwright/formats/tflite/schema.h"

#include <flatbuffers/reflection.h>

#include <algorithm>

namespace bitwright::tflite_format {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): the files give the sizes.
alignas(8) constexpr uint8_t kTfLiteSchema[] = {
#include "tflite_schema.inc"
};
alignas(8) constexpr uint8_t kCircleSchema[] = {
#include "circle_schema.inc"
};
// NOLINTEND(modernize-avoid-c-arrays)

Kind kind_of(reflection::BaseType type) {
  switch (type) {
    case reflection::Byte:
    case reflection::Short:
    case reflection::Int:
    case reflection::Long:
      return Kind::Signed;
    case reflection::Float:
      return Kind::Float;
    case reflection::String:
      return Kind::Text;
    case reflection::Obj:
      return Kind::Table;
    case reflection::Union:
      return Kind::Union;
    default:
      return Kind::Unsigned;
  }
}

FieldType field_type(const reflection::Schema& schema, const reflection::Field& field) {
  const reflection::Type& type = *field.type();
  const bool list = type.base_type() == reflection::Vector;
  const reflection::BaseType element = list ? type.element() : type.base_type();
  FieldType result{.name = field.name()->str(),
                   .kind = kind_of(element),
                   .list = list,
                   .width = flatbuffers::GetTypeSize(element),
                   .entry = field.offset(),
                   .default_integer = field.default_integer(),
                   .default_float = static_cast<float>(field.default_real())};
  if (result.kind == Kind::Table) result.target = schema.objects()->Get(type.index())->name()->str();
  if (result.kind == Kind::Union) result.target = schema.enums()->Get(type.index())->name()->str();
  return result;
}

TableType table_type(const reflection::Schema& schema, const reflection::Object& object) {
  TableType table{.name = object.name()->str(), .slots = object.fields()->size()};
  for (const reflection::Field* field : *object.fields()) {
    if (field->deprecated() || field->type()->base_type() == reflection::UType) continue;
    table.fields.push_back(field_type(schema, *field));
  }
  std::ranges::sort(table.fields, {}, &FieldType::entry);
  return table;
}

Schema load(std::string title, const uint8_t* binary) {
  const reflection::Schema& source = *reflection::GetSchema(binary);
  Schema schema{.title = std::move(title), .identifier = source.file_ident()->str()};
  for (const reflection::Object* object : *source.objects()) {
    schema.tables[object->name()->str()] = table_type(source, *object);
  }
  for (const reflection::Enum* declared : *source.enums()) {
    Enumeration& enumeration = schema.enumerations[declared->name()->str()];
    for (const reflection::EnumVal* member : *declared->values()) {
      enumeration.names[member->value()] = member->name()->str();
      enumeration.numbers[member->name()->str()] = member->value();
    }
  }
  return schema;
}

}  // namespace

const FieldType* TableType::field(std::string_view field_name) const {
  const auto found = std::ranges::find(fields, field_name, &FieldType::name);
  return found != fields.end() ? &*found : nullptr;
}

std::optional<std::string> Enumeration::name_of(int64_t number) const {
  const auto found = names.find(number);
  return found != names.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<int64_t> Enumeration::number_of(std::string_view name) const {
  const auto found = numbers.find(name);
  return found != numbers.end() ? std::optional(found->second) : std::nullopt;
}

const Schema& schema_of(Dialect dialect) {
  static const Schema tflite = load("TFLite", kTfLiteSchema);
  static const Schema circle = load("Circle", kCircleSchema);
  return dialect == Dialect::TfLite ? tflite : circle;
}

}  // namespace bitwright::tflite_format
