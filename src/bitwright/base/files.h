// Reading files without copying them, and replacing files so that no reader ever sees half of one.
#pragma once

#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "bitwright/base/tensor.h"

namespace bitwright {

using Path = std::filesystem::path;

/// The whole file, mapped read-only.
Bytes map_file(const Path& path);
std::string_view as_text(const Bytes& bytes);
std::string read_text(const Path& path);

/// The suffix in lower case, with its dot.
std::string suffix_of(const Path& path);

/// Throws now what writing `path` would throw later.
void require_writable(const Path& path);

/// A file that takes the place of `path` on commit(). Until then, and on any failure, `path` stays as it was.
class AtomicFile {
 public:
  explicit AtomicFile(Path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Writes zeros up to the next multiple of `alignment`.
  void align(size_t alignment);
  size_t size() const { return size_; }

  /// Does all that can fail for lack of space. Files that belong together are all closed before the first commits.
  void close();
  void commit();

 private:
  [[noreturn]] void fail() const;

  Path path_;
  Path draft_;
  std::FILE* file_ = nullptr;
  size_t size_ = 0;
};

void write_text(const Path& path, std::string_view text);

/// A new folder under the system's temporary folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }

 private:
  Path path_;
};

}  // namespace bitwright
