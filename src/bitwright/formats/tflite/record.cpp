#include "bitwright/formats/tflite/record.h"

#include <cassert>
#include <cstring>

namespace bitwright::tflite_format {
namespace {

class Packer {
 public:
  std::string text;

  void put(const Record& record) {
    put(record.table);
    put(std::ssize(record.fields));
    for (const auto& [name, field] : record.fields) {
      put(name);
      put(static_cast<int64_t>(field.index()));
      std::visit([this](const auto& held) { put(held); }, field);
    }
  }

 private:
  void put(int64_t number) { text.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void put(float number) { text.append(reinterpret_cast<const char*>(&number), sizeof number); }
  void put(const Bytes& bytes) { put(as_text(bytes)); }
  void put(std::string_view part) {
    put(std::ssize(part));
    text += part;
  }
  template <class T>
  void put(const std::vector<T>& list) {
    put(std::ssize(list));
    for (const T& element : list) put(element);
  }
};

class Unpacker {
 public:
  explicit Unpacker(std::string_view text) : text_(text) {}

  void fill(Record& record) {
    fill(record.table);
    for (auto left = next<int64_t>(); left > 0; --left) {
      // In the order of Field's alternatives.
      static const std::vector<Field> blanks{int64_t{}, 0.F, std::string(), Integers(), Floats(), Bytes(), Records()};
      Field& field = record.fields[next<std::string>()];
      field = blanks.at(next<int64_t>());
      std::visit([this](auto& held) { fill(held); }, field);
    }
  }

 private:
  template <class T>
  T next() {
    T value{};
    fill(value);
    return value;
  }
  std::string_view cut(size_t size) {
    assert(size <= text_.size());
    const std::string_view part = text_.substr(0, size);
    text_.remove_prefix(size);
    return part;
  }
  void fill(int64_t& number) { std::memcpy(&number, cut(sizeof number).data(), sizeof number); }
  void fill(float& number) { std::memcpy(&number, cut(sizeof number).data(), sizeof number); }
  void fill(std::string& part) { part = cut(next<int64_t>()); }
  void fill(Bytes& bytes) { bytes = Bytes::of(next<std::string>()); }
  template <class T>
  void fill(std::vector<T>& list) {
    list.resize(next<int64_t>());
    for (T& element : list) fill(element);
  }

  std::string_view text_;
};

}  // namespace

int64_t Record::integer(std::string_view name, int64_t otherwise) const {
  return has(name) ? get<int64_t>(name) : otherwise;
}

const Record& Record::child(std::string_view name) const {
  static const Record empty;
  return has(name) ? get<Records>(name).front() : empty;
}

void Record::set(std::string_view name, Field field) { fields.insert_or_assign(std::string(name), std::move(field)); }

void Record::set_child(std::string_view name, Record record) {
  Records list;
  list.push_back(std::move(record));
  set(name, std::move(list));
}

void Record::erase(std::string_view name) {
  if (const auto found = fields.find(name); found != fields.end()) fields.erase(found);
}

Record Record::take_child(std::string_view name) {
  auto list = take<Records>(name);
  return list.empty() ? Record{} : std::move(list.front());
}

std::string pack(const Record& record) {
  Packer packer;
  packer.put(record);
  return std::move(packer.text);
}

Record unpack(std::string_view extra) {
  Record record;
  if (!extra.empty()) Unpacker(extra).fill(record);
  return record;
}

}  // namespace bitwright::tflite_format
