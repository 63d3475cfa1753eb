// As much of ZIP as .npz files use: stored and deflated members, and zip64. Errors do not name the file.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "bitwright/base/workers.h"
#include "bitwright/data/open_file.h"

namespace bitwright {

namespace zip {
inline constexpr std::string_view kLocalHeader = "PK\x03\x04";
inline constexpr std::string_view kDirectoryEntry = "PK\x01\x02";
inline constexpr std::string_view kEnd = "PK\x05\x06";
inline constexpr std::string_view kEnd64 = "PK\x06\x06";
inline constexpr std::string_view kLocator64 = "PK\x06\x07";
/// A 32-bit field with this value has its real one in the zip64 extra field.
inline constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;
inline constexpr uint64_t kZip64Extra = 1;
}  // namespace zip

struct ZipMember {
  std::string name;
  uint64_t start = 0;  ///< Of its data in the file.
  uint64_t packed_size = 0;
  uint64_t size = 0;
  uint32_t crc = 0;
  bool deflated = false;
};

std::vector<ZipMember> zip_members(const OpenFile& file);

/// The first `size` bytes of a member, or all of a shorter one.
Bytes member_head(const OpenFile& file, const ZipMember& member, size_t size);

/// A stored member is read in place. A deflated one is unpacked now, and checked against its checksum.
ByteReader open_member(const std::shared_ptr<const OpenFile>& file, const ZipMember& member, const Workers& workers);

}  // namespace bitwright
