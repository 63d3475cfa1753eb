#include "bitwright/data/npz_writer.h"

#include <zlib.h>

#include <algorithm>
#include <set>

#include "bitwright/data/fields.h"
#include "bitwright/data/npy.h"
#include "bitwright/data/zip.h"

namespace bitwright {
namespace {

constexpr uint64_t kVersion = 45;  // 4.5 brought zip64.
constexpr uint64_t kMost16 = 0xFFFF;

Tensor in_numpy_type(const Tensor& tensor) {
  if (tensor.dtype() == DType::BFloat16) return tensor.cast(DType::Float32);
  if (bits_of(tensor.dtype()) < 8) return tensor.cast(is_signed(tensor.dtype()) ? DType::Int8 : DType::UInt8);
  return tensor;
}

uint32_t checksum(std::string_view header, std::string_view elements) {
  uLong crc = 0;
  for (const std::string_view part : {header, elements}) {
    if (!part.empty()) crc = crc32_z(crc, reinterpret_cast<const Bytef*>(part.data()), part.size());
  }
  return crc;
}

/// The extra field for those of `values` that do not fit 32 bits.
std::string zip64_extra(std::initializer_list<uint64_t> values) {
  std::string body;
  for (const uint64_t value : values) {
    if (value >= zip::kSeeZip64) append_integer(body, value, 8);
  }
  if (body.empty()) return body;
  std::string extra;
  append_integer(extra, zip::kZip64Extra, 2);
  append_integer(extra, body.size(), 2);
  return extra + body;
}

/// The fields that a local header and a directory entry have in common.
void append_description(std::string& record, const ZipMember& member, const std::string& extra) {
  append_integer(record, kVersion, 2);
  append_integer(record, 0x800, 2);       // The name is UTF-8.
  append_integer(record, 0, 2);           // Stored.
  append_integer(record, 0x00210000, 4);  // Midnight on 1 January 1980.
  append_integer(record, member.crc, 4);
  append_integer(record, std::min(member.size, zip::kSeeZip64), 4);
  append_integer(record, std::min(member.size, zip::kSeeZip64), 4);
  append_integer(record, member.name.size(), 2);
  append_integer(record, extra.size(), 2);
}

std::string local_header(const ZipMember& member) {
  const std::string extra = zip64_extra({member.size, member.size});
  std::string record(zip::kLocalHeader);
  append_description(record, member, extra);
  return record + member.name + extra;
}

std::string directory_entry(const ZipMember& member, uint64_t header_start) {
  const std::string extra = zip64_extra({member.size, member.size, header_start});
  std::string record(zip::kDirectoryEntry);
  append_integer(record, kVersion, 2);
  append_description(record, member, extra);
  record.append(10, '\0');  // No comment, the first disk, no attributes.
  append_integer(record, std::min(header_start, zip::kSeeZip64), 4);
  return record + member.name + extra;
}

std::string end_records(uint64_t count, uint64_t directory_start, uint64_t directory_size) {
  std::string records;
  if (count >= kMost16 || directory_start + directory_size >= zip::kSeeZip64) {
    records += zip::kEnd64;
    append_integer(records, 44, 8);  // The size of the rest of this record.
    append_integer(records, kVersion, 2);
    append_integer(records, kVersion, 2);
    for (const uint64_t value : {uint64_t{0}, count, count, directory_size, directory_start}) {
      append_integer(records, value, 8);
    }
    records += zip::kLocator64;
    append_integer(records, 0, 4);
    append_integer(records, directory_start + directory_size, 8);
    append_integer(records, 1, 4);  // One disk.
  }
  records += zip::kEnd;
  append_integer(records, 0, 4);
  append_integer(records, std::min(count, kMost16), 2);
  append_integer(records, std::min(count, kMost16), 2);
  append_integer(records, std::min(directory_size, zip::kSeeZip64), 4);
  append_integer(records, std::min(directory_start, zip::kSeeZip64), 4);
  append_integer(records, 0, 2);
  return records;
}

}  // namespace

void write_npz(const NamedArrays& arrays, const Path& path) {
  AtomicFile file(path);
  std::string directory;
  std::set<std::string> names;
  for (const auto& [given_name, given] : arrays) {
    const std::string name = given_name.empty() ? fmt::format("arr_{}", names.size()) : given_name;
    if (!names.insert(name).second) throw error("{}: two arrays are named '{}'; rename one", path.string(), name);
    const Tensor tensor = in_numpy_type(given);
    const std::string header = npy_header(tensor.dtype(), tensor.shape());
    const std::string_view elements = as_text(tensor.bytes());
    const ZipMember member{
        .name = name + ".npy", .size = header.size() + elements.size(), .crc = checksum(header, elements)};
    if (member.name.size() > kMost16) throw error("{}: the name '{:.40}...' is too long for it", path.string(), name);
    directory += directory_entry(member, file.size());
    file.write(local_header(member) + header);
    file.write(elements);
  }
  file.write(directory + end_records(arrays.size(), file.size(), directory.size()));
  file.commit();
}

}  // namespace bitwright
