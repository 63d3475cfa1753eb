// Offsets are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
#include "bitwright/data/zip.h"

#include <zlib.h>

#include <algorithm>
#include <new>

#include "bitwright/data/fields.h"

namespace bitwright {
namespace {

constexpr uint64_t kLargestUnpacked = 64'000'000'000;
constexpr uint64_t kLargestDirectory = 16'000'000;
constexpr size_t kChunk = size_t{1} << 20U;

Error damaged() { return error("not a complete .npz file; copy it again, or save it with numpy.savez"); }

/// The end of the file, from a little before the record that closes it. Only a comment may follow that record.
std::pair<Bytes, size_t> find_end_record(const OpenFile& file) {
  for (const uint64_t reach : {128, 128 + 0xFFFF}) {
    const uint64_t size = std::min(reach, file.size());
    const Bytes tail = file.read(file.size() - size, size);
    const size_t at = size < 22 ? std::string_view::npos : as_text(tail).rfind(zip::kEnd, size - 22);
    if (at != std::string_view::npos && (at >= 20 || size == file.size())) return {tail, at};
  }
  throw damaged();
}

Bytes read_directory(const OpenFile& file) {
  const auto [tail_bytes, end] = find_end_record(file);
  const std::string_view tail = as_text(tail_bytes);
  uint64_t size = integer_field(tail, end + 12, 4);
  uint64_t start = integer_field(tail, end + 16, 4);
  if (end >= 20 && tail.substr(end - 20).starts_with(zip::kLocator64)) {
    const Bytes record = file.read(integer_field(tail, end - 12, 8), 56);
    if (!as_text(record).starts_with(zip::kEnd64)) throw damaged();
    size = integer_field(as_text(record), 40, 8);
    start = integer_field(as_text(record), 48, 8);
  }
  if (size > kLargestDirectory) {
    throw error("its list of arrays is over the limit of {}; stack the samples into one array per input",
                size_text(kLargestDirectory));
  }
  return file.read(start, size);
}

void apply_zip64(std::string_view extras, ZipMember& member) {
  while (extras.size() >= 4) {
    const std::string_view body = text_field(extras, 4, integer_field(extras, 2, 2));
    if (integer_field(extras, 0, 2) == zip::kZip64Extra) {
      size_t at = 0;
      for (uint64_t* value : {&member.size, &member.packed_size, &member.start}) {
        if (*value != zip::kSeeZip64) continue;
        *value = integer_field(body, at, 8);
        at += 8;
      }
    }
    extras.remove_prefix(4 + body.size());
  }
}

void skip_local_header(const OpenFile& file, ZipMember& member) {
  const Bytes bytes = file.read(member.start, 30);
  const std::string_view header = as_text(bytes);
  if (!header.starts_with(zip::kLocalHeader)) throw damaged();
  member.start += header.size() + integer_field(header, 26, 2) + integer_field(header, 28, 2);
  if (member.start > file.size() || member.packed_size > file.size() - member.start) throw damaged();
  if (!member.deflated && member.size != member.packed_size) throw damaged();
}

/// Reads the entry at the front of `directory`, and removes it.
ZipMember take_entry(std::string_view& directory) {
  if (!directory.starts_with(zip::kDirectoryEntry)) throw damaged();
  const auto field = [&](size_t offset, size_t width) { return integer_field(directory, offset, width); };
  const std::string_view name = text_field(directory, 46, field(28, 2));
  const std::string_view extras = text_field(directory, 46 + name.size(), field(30, 2));
  const uint64_t method = field(10, 2);
  if ((field(8, 2) & 1U) != 0 || (method != 0 && method != Z_DEFLATED)) {
    throw error("'{}' is encrypted, or compressed by another method than deflate; save it with numpy.savez", name);
  }
  ZipMember member{.name = std::string(name),
                   .start = field(42, 4),
                   .packed_size = field(20, 4),
                   .size = field(24, 4),
                   .crc = static_cast<uint32_t>(field(16, 4)),
                   .deflated = method == Z_DEFLATED};
  apply_zip64(extras, member);
  directory.remove_prefix(text_field(directory, 0, 46 + name.size() + extras.size() + field(32, 2)).size());
  return member;
}

class Inflater {
 public:
  Inflater(const OpenFile& file, const ZipMember& member) : file_(file), member_(member) {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() { inflateEnd(&stream_); }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  /// The next `size` bytes. The checksum is compared when the last one has been read.
  Bytes next(size_t size) {
    std::vector<Bytef> out(size);
    stream_.next_out = out.data();
    stream_.avail_out = size;
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) refill(std::clamp<size_t>(size, 4096, kChunk));
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0)) throw corrupt();
    }
    crc_ = crc32_z(crc_, out.data(), size);
    if (stream_.total_out == member_.size && crc_ != member_.crc) throw corrupt();
    return Bytes::of(std::move(out));
  }

 private:
  void refill(size_t most) {
    input_ = file_.read(member_.start + stream_.total_in, std::min(most, member_.packed_size - stream_.total_in));
    stream_.next_in = reinterpret_cast<const Bytef*>(input_.view.data());
    stream_.avail_in = input_.view.size();
  }

  Error corrupt() const { return error("the compressed data of '{}' is damaged; copy or save it again", member_.name); }

  const OpenFile& file_;
  const ZipMember& member_;
  z_stream stream_{};
  Bytes input_;
  uLong crc_ = 0;
};

}  // namespace

std::vector<ZipMember> zip_members(const OpenFile& file) {
  const Bytes bytes = read_directory(file);
  std::vector<ZipMember> members;
  for (std::string_view directory = as_text(bytes); !directory.empty();) {
    members.push_back(take_entry(directory));
    skip_local_header(file, members.back());
  }
  return members;
}

Bytes member_head(const OpenFile& file, const ZipMember& member, size_t size) {
  size = std::min<uint64_t>(size, member.size);
  return member.deflated ? Inflater(file, member).next(size) : file.read(member.start, size);
}

ByteReader open_member(const std::shared_ptr<const OpenFile>& file, const ZipMember& member, const Workers& workers) {
  if (!member.deflated) return reader_of(file, member.start);
  if (member.size > kLargestUnpacked) {
    throw error("'{}' unpacks to {}, over the limit of {}; save it uncompressed, or use fewer samples", member.name,
                size_text(member.size), size_text(kLargestUnpacked));
  }
  Inflater inflater(*file, member);
  if (member.size <= kInMemoryBytes) return reader_of(inflater.next(member.size));
  const auto unpacked = std::make_shared<OpenFile>();
  while (unpacked->size() < member.size) {
    unpacked->append(inflater.next(std::min(kChunk, member.size - unpacked->size())).view);
    workers.report("Unpacking data", unpacked->size() / kChunk, member.size / kChunk);
  }
  return reader_of(unpacked);
}

}  // namespace bitwright
