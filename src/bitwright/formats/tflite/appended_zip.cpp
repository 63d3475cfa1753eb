#include "bitwright/formats/tflite/appended_zip.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <vector>

#include "bitwright/base/text.h"

namespace bitwright::tflite_format {
namespace {

constexpr size_t kEndSize = 22;
constexpr size_t kEntrySize = 46;
constexpr size_t kZip64LocatorSize = 20;

template <class T>
size_t load(std::string_view text, size_t at) {
  T value;
  std::memcpy(&value, text.data() + at, sizeof value);
  return value;
}

/// Where the record that ends an archive begins. Only its own comment may follow it.
std::optional<size_t> find_end(std::string_view file) {
  for (size_t comment = 0; comment <= 0xFFFF && comment + kEndSize <= file.size(); ++comment) {
    const size_t at = file.size() - kEndSize - comment;
    if (file.substr(at, 4) == "PK\5\6" && load<uint16_t>(file, at + 20) == comment) return at;
  }
  return std::nullopt;
}

Error damaged() { return error("the ZIP archive at its end is damaged"); }

/// Where the archive's offsets are stored: first that of the directory, then one for each file.
std::vector<size_t> offset_fields(std::string_view file, size_t end) {
  const size_t directory_size = load<uint32_t>(file, end + 12);
  if (directory_size > end) throw damaged();
  std::vector<size_t> fields{end + 16};
  for (size_t at = end - directory_size; at < end;) {
    if (end - at < kEntrySize || file.substr(at, 4) != "PK\1\2") throw damaged();
    fields.push_back(at + 42);
    at += kEntrySize + load<uint16_t>(file, at + 28) + load<uint16_t>(file, at + 30) + load<uint16_t>(file, at + 32);
  }
  return fields;
}

std::string shifted(std::string zip, int64_t distance) {
  const auto end = find_end(zip);
  if (!end) return zip;
  for (const size_t field : offset_fields(zip, *end)) {
    const auto offset = static_cast<uint32_t>(load<uint32_t>(zip, field) + distance);
    std::memcpy(zip.data() + field, &offset, sizeof offset);
  }
  return zip;
}

}  // namespace

std::string appended_zip(std::string_view file) {
  const auto end = find_end(file);
  if (!end) return {};
  if (*end >= kZip64LocatorSize && file.substr(*end - kZip64LocatorSize, 4) == "PK\6\7") {
    throw error("the archive at its end is a ZIP64, which bitwright does not read");
  }
  // The offsets count from the start of the file or of the archive, so only their differences can be trusted.
  const size_t directory = load<uint32_t>(file, *end + 16);
  size_t first = directory;
  for (const size_t field : offset_fields(file, *end)) first = std::min(first, load<uint32_t>(file, field));
  const size_t before_end = directory - first + load<uint32_t>(file, *end + 12);
  if (before_end > *end) throw damaged();
  return shifted(std::string(file.substr(*end - before_end)), -static_cast<int64_t>(first));
}

std::string zip_placed_at(std::string zip, size_t position) {
  // Past 4 GB they keep counting from the archive's start, which most readers accept.
  if (position + zip.size() > std::numeric_limits<uint32_t>::max()) return zip;
  return shifted(std::move(zip), static_cast<int64_t>(position));
}

}  // namespace bitwright::tflite_format
