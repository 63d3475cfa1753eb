#include "bitwright/base/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>

#include "bitwright/base/files.h"
#include "bitwright/base/mapping.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr size_t kKeptBytes = size_t{128} << 20U;
constexpr size_t kSmallBytes = size_t{64} << 10U;  // A multiple of every page size.

size_t rounded_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

/// Lives as long as a tensor lies in it.
class SpillFile : public std::enable_shared_from_this<SpillFile> {
 public:
  SpillFile() {
    const TemporaryFolder folder;
    parent_ = folder.path().parent_path();
    descriptor_ = open((folder / "spill").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor_ < 0) fail();
  }
  ~SpillFile() { close(descriptor_); }
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;

  static std::shared_ptr<SpillFile> current() {
    static std::mutex mutex;
    static std::weak_ptr<SpillFile> latest;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<SpillFile> file = latest.lock();
    if (file == nullptr || !file->is_ours()) latest = file = std::make_shared<SpillFile>();
    return file;
  }

  /// Writes instead of storing through a mapping, where a full disk would be a signal.
  Bytes add(std::span<const std::byte> bytes) {
    const size_t room = rounded_up(bytes.size(), kSmallBytes);
    const size_t offset = end_.fetch_add(room);
    for (size_t done = 0; done < bytes.size();) {
      const ssize_t count = pwrite(descriptor_, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
      if (count < 0 && errno != EINTR) fail();
      done += std::max<ssize_t>(count, 0);
    }
    Bytes mapped = map_range(descriptor_, offset, bytes.size(),
                             [file = shared_from_this(), offset, room] { file->release(offset, room); });
    if (mapped.view.empty()) fail();
    return mapped;
  }

 private:
  /// A forked child shares the file, and must neither add to it nor free its parts.
  bool is_ours() const { return process_ == getpid(); }

  void release(size_t offset, size_t size) const {
    if (!is_ours()) return;
    fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(size));
  }

  [[noreturn]] void fail() const {
    const std::string reason = std::generic_category().message(errno);
    throw error("{}: cannot keep the model's weights there ({}); set TMPDIR to a folder with more room",
                parent_.string(), reason);
  }

  Path parent_;
  int descriptor_ = -1;
  pid_t process_ = getpid();
  std::atomic<size_t> end_ = 0;
};

std::atomic<size_t> kept_bytes;

/// The deleter of an owner whose bytes count as kept in memory.
struct Kept {
  Bytes bytes;
  void operator()(const void* /*unused*/) {
    kept_bytes -= bytes.view.size();
    bytes = {};
  }
};

}  // namespace

Tensor spilled(Tensor tensor) {
  const Bytes& bytes = tensor.bytes();
  const size_t size = bytes.view.size();
  if (size < kSmallBytes || std::get_deleter<Kept>(bytes.owner) != nullptr) return tensor;
  if (!mapping_of(bytes.view).empty()) {
    set_aside(tensor);
    return tensor;
  }
  if (kept_bytes.fetch_add(size) + size <= kKeptBytes) {
    return {tensor.dtype(), tensor.shape(), {bytes.view, {bytes.view.data(), Kept{bytes}}}};
  }
  kept_bytes -= size;
  return {tensor.dtype(), tensor.shape(), SpillFile::current()->add(bytes.view)};
}

void set_aside(const Tensor& tensor) { set_aside(tensor.bytes().view); }

void set_aside(std::span<const std::byte> bytes) {
  if (bytes.size() < kSmallBytes) return;
  const std::span<const std::byte> whole = mapping_of(bytes);
  if (whole.empty()) return;
  // Reading one page maps its neighbours too.
  constexpr size_t kNeighbourhood = size_t{2} << 20U;
  const auto offset = static_cast<size_t>(bytes.data() - whole.data());
  const size_t first = offset / kNeighbourhood * kNeighbourhood;
  const size_t last = std::min(whole.size(), rounded_up(offset + bytes.size(), kNeighbourhood));
  madvise(const_cast<std::byte*>(&whole[first]), last - first, MADV_DONTNEED);
}

}  // namespace bitwright
