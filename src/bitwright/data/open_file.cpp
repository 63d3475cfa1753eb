#include "bitwright/data/open_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

/// Below this, a copy is cheaper than a mapping.
constexpr size_t kSmallestMapping = size_t{128} << 10U;

std::string last_failure() { return std::generic_category().message(errno); }

Bytes map_part(int descriptor, uint64_t offset, size_t size) {
  const size_t lead = offset % sysconf(_SC_PAGESIZE);
  const size_t length = lead + size;
  void* start = mmap(nullptr, length, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) throw error("cannot map it ({})", last_failure());
  return {{static_cast<const std::byte*>(start) + lead, size}, {start, [length](void* at) { munmap(at, length); }}};
}

Bytes copy_part(int descriptor, uint64_t offset, size_t size) {
  const std::shared_ptr<std::byte[]> buffer = std::make_unique_for_overwrite<std::byte[]>(size);
  for (size_t done = 0; done < size;) {
    const ssize_t count = pread(descriptor, buffer.get() + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) throw error("cannot read it ({})", count == 0 ? "it has shrunk" : last_failure());
    done += count;
  }
  return {{buffer.get(), size}, buffer};
}

}  // namespace

OpenFile::OpenFile(const Path& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw error("cannot read it ({}); check the path", last_failure());
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw error("not a regular file; check the path");
  }
  size_ = status.st_size;
}

OpenFile::OpenFile() {
  const TemporaryFolder folder;
  descriptor_ = open((folder / "data").c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor_ < 0) throw error("cannot make a temporary file ({}); set TMPDIR to another folder", last_failure());
}

OpenFile::~OpenFile() { close(descriptor_); }

Bytes OpenFile::read(uint64_t offset, size_t size) const {
  if (offset > size_ || size > size_ - offset) throw error("the file is cut short; copy or save it again");
  const bool map = size >= kSmallestMapping && offset % sizeof(float) == 0;
  return map ? map_part(descriptor_, offset, size) : copy_part(descriptor_, offset, size);
}

void OpenFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw error("cannot write a temporary file ({}); set TMPDIR to a folder with room", last_failure());
    bytes = bytes.subspan(count);
    size_ += count;
  }
}

ByteReader reader_of(std::shared_ptr<const OpenFile> file, uint64_t start) {
  return [file = std::move(file), start](uint64_t offset, size_t size) { return file->read(start + offset, size); };
}

ByteReader reader_of(Bytes bytes) {
  return [bytes = std::move(bytes)](uint64_t offset, size_t size) { return bytes.slice(offset, size); };
}

}  // namespace bitwright
