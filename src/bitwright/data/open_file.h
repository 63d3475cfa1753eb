// Reading parts of a file from several threads, so that only the parts in use take memory.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "bitwright/base/files.h"

namespace bitwright {

/// Gives `size` bytes from `offset` on. May be called from several threads at once.
using ByteReader = std::function<Bytes(uint64_t offset, size_t size)>;

/// What must be unpacked or reordered stays in memory up to this size, and goes to a temporary file beyond it.
inline constexpr uint64_t kInMemoryBytes = uint64_t{16} << 20U;

/// Errors do not name the file: the caller knows better what it stands for.
class OpenFile {
 public:
  explicit OpenFile(const Path& path);
  /// A temporary file without a name, so it is gone even when the process is killed.
  OpenFile();
  ~OpenFile();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  uint64_t size() const { return size_; }
  /// Large aligned parts are mapped for as long as the result lives; others are copied.
  Bytes read(uint64_t offset, size_t size) const;
  /// For temporary files.
  void append(std::span<const std::byte> bytes);

 private:
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

ByteReader reader_of(std::shared_ptr<const OpenFile> file, uint64_t start = 0);
ByteReader reader_of(Bytes bytes);

}  // namespace bitwright
