// Flatbuffer to records. Every read is checked against the file's size, so there is no separate pass to verify.
// Neither schema is recursive, which bounds the depth.
#include <bit>
#include <cstring>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/record.h"

namespace bitwright::tflite_format {
namespace {

constexpr size_t kMaxTables = 4'000'000;
/// Offsets may share their target, so a small file could stand for a huge model. Real ones share little.
constexpr size_t kMaxExpansion = 8;
constexpr size_t kFirstEntry = 4;

class Decoder {
 public:
  Decoder(const Bytes& file, const Schema& schema)
      : file_(&file), schema_(&schema), budget_(kMaxExpansion * file.view.size()) {}

  Record root() { return table(follow(0), schema_->tables.at("Model")); }

 private:
  void require_inside(size_t at, size_t size) const {
    if (at > file_->view.size() || size > file_->view.size() - at) {
      throw error("it is damaged or cut short: an offset points outside its {} bytes", file_->view.size());
    }
  }

  template <class T>
  T load(size_t at) const {
    require_inside(at, sizeof(T));
    T value;
    std::memcpy(&value, file_->view.data() + at, sizeof(T));
    return value;
  }

  size_t follow(size_t at) const { return at + load<uint32_t>(at); }

  void spend(size_t bytes) {
    if (bytes > budget_) throw error("it is damaged: its parts add up to over {} times its size", kMaxExpansion);
    budget_ -= bytes;
  }

  int64_t integer(size_t at, const FieldType& type) const {
    const bool has_sign = type.kind == Kind::Signed;
    switch (type.width) {
      case 1:
        return has_sign ? int64_t{load<int8_t>(at)} : int64_t{load<uint8_t>(at)};
      case 2:
        return has_sign ? int64_t{load<int16_t>(at)} : int64_t{load<uint16_t>(at)};
      case 4:
        return has_sign ? int64_t{load<int32_t>(at)} : int64_t{load<uint32_t>(at)};
      default:
        return load<int64_t>(at);
    }
  }

  /// The length of the list or text at `at`, whose elements are then known to be inside the file.
  size_t length(size_t at, size_t width) {
    const size_t count = load<uint32_t>(at);
    require_inside(at + 4, count * width);
    spend(count * width);
    return count;
  }

  Bytes bytes(size_t at) { return file_->slice(at + 4, length(at, 1)); }

  template <class Read>
  Field elements(size_t at, size_t width, Read read) {
    const size_t count = length(at, width);
    std::vector<decltype(read(at))> list;
    for (size_t index = 0; index < count; ++index) list.push_back(read(at + 4 + index * width));
    return list;
  }

  Field list(size_t at, const FieldType& type) {
    if (type.is_bytes()) return bytes(at);
    if (type.kind == Kind::Float) return elements(at, 4, [&](size_t place) { return load<float>(place); });
    if (type.kind != Kind::Table) return elements(at, type.width, [&](size_t place) { return integer(place, type); });
    const TableType& element = schema_->tables.at(type.target);
    return elements(at, 4, [&](size_t place) { return table(follow(place), element); });
  }

  void read_field(Record& record, size_t at, const FieldType& type) {
    if (type.list) {
      record.set(type.name, list(follow(at), type));
    } else if (type.kind == Kind::Text) {
      record.set(type.name, std::string(as_text(bytes(follow(at)))));
    } else if (type.kind == Kind::Table) {
      record.set_child(type.name, table(follow(at), schema_->tables.at(type.target)));
    } else if (type.kind == Kind::Float) {
      if (load<uint32_t>(at) != std::bit_cast<uint32_t>(type.default_float)) record.set(type.name, load<float>(at));
    } else if (integer(at, type) != type.default_integer) {
      record.set(type.name, integer(at, type));
    }
  }

  void read_union(Record& record, size_t at, uint8_t tag, const FieldType& type) {
    if (tag == 0) return;
    const auto member = schema_->enumerations.at(type.target).name_of(tag);
    if (!member) throw error("it is damaged, or newer than this bitwright: {} has no member {}", type.target, tag);
    record.set_child(type.name, table(follow(at), schema_->tables.at(*member)));
  }

  Record table(size_t at, const TableType& type) {
    if (++tables_ > kMaxTables) throw error("it has more than the limit of {} tables", kMaxTables);
    spend(4);
    const size_t vtable = at - load<int32_t>(at);
    const size_t vtable_size = load<uint16_t>(vtable);
    const auto offset = [&](size_t entry) { return entry + 2 <= vtable_size ? load<uint16_t>(vtable + entry) : 0; };

    for (size_t entry = kFirstEntry + 2 * type.slots; entry < vtable_size; entry += 2) {
      spend(1);
      if (offset(entry) != 0) {
        throw error("it is damaged, or newer than this bitwright: a {} has an unknown field", type.name);
      }
    }
    Record record{.table = type.name};
    for (const FieldType& field : type.fields) {
      if (offset(field.entry) == 0) continue;
      if (field.kind != Kind::Union) {
        read_field(record, at + offset(field.entry), field);
      } else if (offset(field.entry - 2) != 0) {
        read_union(record, at + offset(field.entry), load<uint8_t>(at + offset(field.entry - 2)), field);
      }
    }
    return record;
  }

  const Bytes* file_;
  const Schema* schema_;
  size_t budget_;
  size_t tables_ = 0;
};

}  // namespace

Record decode_model(const Bytes& file, const Schema& schema) { return Decoder(file, schema).root(); }

}  // namespace bitwright::tflite_format
