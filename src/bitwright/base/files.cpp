#include "bitwright/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "bitwright/base/mapping.h"
#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryPrefix = "bitwright-scratch-";

std::string last_failure() { return std::generic_category().message(errno); }

bool is_temporary(const Path& path) { return path.parent_path().filename().string().starts_with(kTemporaryPrefix); }

}  // namespace

Bytes map_file(const Path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw error("{}: cannot read it ({}); check the path", path.string(), last_failure());
  const std::shared_ptr<void> closer(nullptr, [descriptor](void*) { close(descriptor); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    throw error("{}: not a regular file; check the path", path.string());
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  Bytes bytes = map_range(descriptor, 0, size);
  if (bytes.view.empty()) throw error("{}: cannot map it ({})", path.string(), last_failure());
  return bytes;
}

std::string_view as_text(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.view.data()), bytes.view.size()};
}

std::string read_text(const Path& path) { return std::string(as_text(map_file(path))); }

std::string suffix_of(const Path& path) { return lower_case(path.extension().string()); }

void require_writable(const Path& path) { const AtomicFile trial(path); }

AtomicFile::AtomicFile(Path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (fs::exists(path_, ignored)) {
    if (!fs::is_regular_file(path_, ignored)) throw error("{}: not a regular file; name a file", path_.string());
    if (access(path_.c_str(), W_OK) != 0) fail();
    if (fs::is_symlink(path_, ignored)) path_ = fs::canonical(path_);
  }
  static std::atomic<unsigned> serial;
  do {
    draft_ = path_.parent_path() / fmt::format(".bitwright-{}-{}.part", getpid(), serial++);
    file_ = std::fopen(draft_.c_str(), "wbxe");
  } while (file_ == nullptr && errno == EEXIST);
  if (file_ == nullptr) fail();
  // Who may read a result does not change with its contents.
  if (struct stat old{}; stat(path_.c_str(), &old) == 0) fchmod(fileno(file_), old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) static_cast<void>(std::fclose(file_));
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  constexpr size_t kPiece = size_t{16} << 20U;
  for (size_t done = 0; done < bytes.size(); done += kPiece) {
    const auto piece = bytes.subspan(done, std::min(kPiece, bytes.size() - done));
    if (std::fwrite(piece.data(), 1, piece.size(), file_) != piece.size()) fail();
    set_aside(piece);
  }
  size_ += bytes.size();
}

void AtomicFile::align(size_t alignment) { write(std::string((alignment - size_ % alignment) % alignment, '\0')); }

void AtomicFile::close() {
  if (file_ == nullptr) return;
  // Scratch files need not survive a power cut, and waiting for the disk would be most of their cost.
  if (std::fflush(file_) != 0 || (!is_temporary(path_) && fsync(fileno(file_)) != 0)) fail();
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
}

void AtomicFile::commit() {
  close();
  if (std::rename(draft_.c_str(), path_.c_str()) != 0) fail();
  draft_.clear();
}

void AtomicFile::fail() const {
  throw error("{}: cannot write it ({}); choose a folder that exists, is writable and has room", path_.string(),
              last_failure());
}

void write_text(const Path& path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

TemporaryFolder::TemporaryFolder() {
  std::error_code failure;
  std::string pattern = fs::temp_directory_path(failure) / fmt::format("{}XXXXXX", kTemporaryPrefix);
  if (failure || mkdtemp(pattern.data()) == nullptr) {
    throw error("cannot make a temporary folder ({}); set TMPDIR to a writable folder",
                failure ? failure.message() : last_failure());
  }
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace bitwright
