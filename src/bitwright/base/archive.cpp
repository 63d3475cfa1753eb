#include "bitwright/base/archive.h"

#include <cstring>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr size_t kAlignment = 8;

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : rest_(std::move(bytes)) {}

  Bytes take(uint64_t size) {
    const size_t left = rest_.view.size();
    const uint64_t padded = (size + kAlignment - 1) / kAlignment * kAlignment;
    if (size > left || padded > left) throw error("it ends too early, so it is cut or damaged");
    Bytes taken = rest_.slice(0, size);
    rest_.view = rest_.view.subspan(padded);
    return taken;
  }

  uint64_t number() {
    uint64_t value = 0;
    std::memcpy(&value, take(sizeof value).view.data(), sizeof value);
    return value;
  }

  std::string text() { return std::string(as_text(take(number()))); }

 private:
  Bytes rest_;
};

}  // namespace

void write_archive(const Archive& archive, std::string_view kind, int version, const Path& path) {
  AtomicFile file(path);
  const auto number = [&](uint64_t value) { file.write(std::as_bytes(std::span(&value, 1))); };
  const auto text = [&](std::string_view value) {
    number(value.size());
    file.write(value);
    file.align(kAlignment);
  };
  file.write(fmt::format("bitwright {} {}\n", kind, version));
  file.align(kAlignment);
  number(archive.size());
  for (const auto& [name, tensor] : archive) {
    text(name);
    text(to_text(tensor.dtype()));
    number(tensor.rank());
    for (const int64_t size : tensor.shape()) number(size);
    file.write(tensor.bytes().view);
    file.align(kAlignment);
  }
  file.commit();
}

Archive parse_archive(const Bytes& bytes, std::string_view kind, int version) {
  const std::string start = fmt::format("bitwright {} ", kind);
  const std::string_view head = as_text(bytes).substr(0, start.size() + 10);
  const size_t end = head.find('\n');
  const bool has_line = head.starts_with(start) && end != std::string_view::npos;
  const int found = has_line ? number_in<int>(head.substr(start.size(), end - start.size())).value_or(0) : 0;
  if (found < 1) throw error("not a bitwright {} file", kind);
  if (found > version) throw error("its format version {} is newer than {}; upgrade bitwright", found, version);

  Cursor cursor(bytes);
  cursor.take(end + 1);
  Archive archive;
  for (uint64_t left = cursor.number(); left > 0; --left) {
    const std::string name = cursor.text();
    const std::optional<DType> type = dtype_named(cursor.text());
    if (!type) throw error("'{}' has an unknown type, so the file is damaged", name);
    Shape shape;
    for (uint64_t axes = cursor.number(); axes > 0; --axes) shape.push_back(static_cast<int64_t>(cursor.number()));
    archive[name] = Tensor(*type, shape, cursor.take(byte_count(*type, shape)));
  }
  return archive;
}

}  // namespace bitwright
