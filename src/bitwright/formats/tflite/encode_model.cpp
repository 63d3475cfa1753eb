// Records to flatbuffer.
#include <flatbuffers/flatbuffer_builder.h>

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/record.h"

namespace bitwright::tflite_format {
namespace {

using Offset = flatbuffers::Offset<void>;

/// Runtimes use constants in place, with SIMD loads.
constexpr size_t kDataAlignment = 16;

/// Calls `use` with a zero of the unsigned type of that width, which serves signed numbers as well.
template <class Use>
auto with_width(size_t width, Use use) {
  if (width == 1) return use(uint8_t{});
  if (width == 2) return use(uint16_t{});
  if (width == 4) return use(uint32_t{});
  return use(uint64_t{});
}

void require_fits(int64_t number, const FieldType& type) {
  if (type.width == 8) return;
  const int64_t count = int64_t{1} << (8 * type.width);
  const int64_t lowest = type.kind == Kind::Signed ? -count / 2 : 0;
  if (number < lowest || number >= lowest + count) throw error("{} is out of range for '{}'", number, type.name);
}

class Encoder {
 public:
  Encoder(const Schema& schema, size_t expected_size) : schema_(&schema), builder_(expected_size) {}

  Bytes finish(const Record& model) {
    builder_.Finish(table(model, schema_->tables.at("Model")), schema_->identifier.c_str());
    const auto buffer = std::make_shared<flatbuffers::DetachedBuffer>(builder_.Release());
    return {std::as_bytes(std::span(buffer->data(), buffer->size())), buffer};
  }

 private:
  struct Slot {
    const FieldType* type;
    const Field* field;
    Offset target;  ///< Null for a number.
  };

  Offset bytes(const Bytes& data, const FieldType& type) {
    if (type.name == "data" || type.name == "custom")
      builder_.ForceVectorAlignment(data.view.size(), 1, kDataAlignment);
    return builder_.CreateVector(reinterpret_cast<const uint8_t*>(data.view.data()), data.view.size()).Union();
  }

  Offset integers(const Integers& numbers, const FieldType& type) {
    return with_width(type.width, [&]<class T>(T) {
      return builder_.CreateVector(std::vector<T>(numbers.begin(), numbers.end())).Union();
    });
  }

  Offset tables(const Records& records, const FieldType& type) {
    std::vector<Offset> offsets;
    for (const Record& record : records) {
      offsets.push_back(table(record, schema_->tables.at(type.kind == Kind::Union ? record.table : type.target)));
    }
    return type.list ? builder_.CreateVector(offsets).Union() : offsets.front();
  }

  /// Writes what lies outside the table.
  Offset target(const Field& field, const FieldType& type) {
    if (const auto* text = std::get_if<std::string>(&field)) return builder_.CreateString(*text).Union();
    if (const auto* data = std::get_if<Bytes>(&field)) return bytes(*data, type);
    if (const auto* numbers = std::get_if<Integers>(&field)) return integers(*numbers, type);
    if (const auto* numbers = std::get_if<Floats>(&field)) return builder_.CreateVector(*numbers).Union();
    if (const auto* records = std::get_if<Records>(&field)) return tables(*records, type);
    return {};
  }

  void add(const Slot& slot) {
    const FieldType& type = *slot.type;
    if (!slot.target.IsNull()) {
      builder_.AddOffset(type.entry, slot.target);
    } else if (type.kind == Kind::Float) {
      builder_.AddElement(type.entry, std::get<float>(*slot.field), type.default_float);
    } else if (const int64_t number = std::get<int64_t>(*slot.field); number != type.default_integer) {
      with_width(type.width, [&]<class T>(T) { builder_.AddElement(type.entry, static_cast<T>(number)); });
    }
  }

  void add_tag(const Slot& slot) {
    const std::string& member = std::get<Records>(*slot.field).front().table;
    const int64_t tag = schema_->enumerations.at(slot.type->target).numbers.at(member);
    builder_.AddElement(slot.type->entry - 2, static_cast<uint8_t>(tag));
  }

  Offset table(const Record& record, const TableType& type) {
    std::vector<Slot> slots;
    for (const auto& [name, field] : record.fields) {
      const FieldType* field_type = type.field(name);
      slots.push_back({field_type, &field, target(field, *field_type)});
    }
    // The widest come first, which leaves no padding between them.
    std::ranges::stable_sort(slots, std::greater{},
                             [](const Slot& slot) { return slot.target.IsNull() ? slot.type->width : 4; });
    const flatbuffers::uoffset_t start = builder_.StartTable();
    for (const Slot& slot : slots) add(slot);
    for (const Slot& slot : slots) {
      if (slot.type->kind == Kind::Union) add_tag(slot);
    }
    return builder_.EndTable(start);
  }

  const Schema* schema_;
  flatbuffers::FlatBufferBuilder builder_;
};

}  // namespace

void require_encodable(const Record& record, const std::string& table, const Schema& schema) {
  const auto found = schema.tables.find(table);
  if (found == schema.tables.end()) throw error("{} has no {}", schema.title, table);
  for (const auto& [name, field] : record.fields) {
    const FieldType* type = found->second.field(name);
    if (type == nullptr) throw error("{} has no '{}' in its {}", schema.title, name, table);
    if (const auto* number = std::get_if<int64_t>(&field)) require_fits(*number, *type);
    if (const auto* numbers = std::get_if<Integers>(&field)) {
      for (const int64_t number : *numbers) require_fits(number, *type);
    }
    if (const auto* records = std::get_if<Records>(&field)) {
      for (const Record& inner : *records) {
        require_encodable(inner, type->kind == Kind::Union ? inner.table : type->target, schema);
      }
    }
  }
}

Bytes encode_model(const Record& model, const Schema& schema) {
  require_encodable(model, "Model", schema);
  size_t expected_size = size_t{1} << 20;
  for (const Record& buffer : model.get<Records>("buffers")) expected_size += buffer.get<Bytes>("data").view.size();
  return Encoder(schema, expected_size).finish(model);
}

}  // namespace bitwright::tflite_format
