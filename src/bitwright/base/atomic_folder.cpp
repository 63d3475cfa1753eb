#include "bitwright/base/atomic_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <set>
#include <system_error>

#include "bitwright/base/folder_lock.h"
#include "bitwright/base/hash.h"
#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kList = ".bitwright-files";
constexpr std::string_view kHeading = "bitwright folder 1\n";

/// Without links, dots or a last slash.
Path resolved(const Path& path) {
  std::error_code failure;
  Path result = fs::weakly_canonical(fs::absolute(path), failure);
  if (failure) result = fs::absolute(path).lexically_normal();
  return result.has_filename() ? result : result.parent_path();
}

/// All that a folder holds but its list, by relative name.
std::set<Path> entries_of(const Path& folder) {
  std::set<Path> names;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    names.insert(entry.path().lexically_relative(folder));
  }
  names.erase(kList);
  return names;
}

/// "HASH SIZE NAME" for a file, and "NAME/" for a folder.
std::string line_for(const Path& folder, const Path& name) {
  if (fs::is_directory(folder / name)) return name.string() + "/\n";
  constexpr size_t kPiece = size_t{16} << 20U;
  const Bytes bytes = map_file(folder / name);
  uint64_t hash = 0;
  for (size_t done = 0; done < bytes.view.size(); done += kPiece) {
    const auto piece = bytes.view.subspan(done, std::min(kPiece, bytes.view.size() - done));
    hash = hashed(hash, piece);
    set_aside(piece);
  }
  return fmt::format("{:016x} {} {}\n", hash, bytes.view.size(), name.string());
}

}  // namespace

bool lies_within(const Path& path, const Path& folder) {
  const Path inner = resolved(path);
  const Path outer = resolved(folder);
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

AtomicFolder::AtomicFolder(const Path& path) : name_(path), path_(resolved(path)) {
  if (access(path_.parent_path().c_str(), W_OK | X_OK) != 0) fail();
  const FolderLock turn(path_.parent_path());
  require_replaceable();
  static std::atomic<unsigned> serial;
  while (true) {
    draft_ = path_.parent_path() / fmt::format(".bitwright-{}-{}.folder", getpid(), serial++);
    if (mkdir(draft_.c_str(), ACCESSPERMS) == 0) return;
    if (errno != EEXIST) fail();
  }
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
}

Path AtomicFolder::place_for(const Path& name) const {
  fs::create_directories((draft_ / name).parent_path());
  return draft_ / name;
}

void AtomicFolder::commit() {
  std::string list(kHeading);
  for (const Path& name : entries_of(draft_)) list += line_for(draft_, name);
  write_text(draft_ / kList, list);
  const FolderLock turn(path_.parent_path());
  const bool replaces = require_replaceable();
  if (fs::exists(path_)) fs::permissions(draft_, fs::status(path_).permissions());
  // After an exchange the draft is the old folder, and goes as any draft does.
  if (renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, path_.c_str(), replaces ? RENAME_EXCHANGE : 0) != 0) fail();
}

bool AtomicFolder::require_replaceable() const {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path_, ignored))) return false;
  if (!fs::is_directory(path_, ignored)) throw error("{}: not a folder; name a new folder", name_.string());
  if (lies_within(".", path_)) throw error("{}: the working folder cannot be replaced; name another", name_.string());
  if (access(path_.c_str(), R_OK | W_OK | X_OK) != 0) fail();
  if (fs::is_empty(path_)) return false;
  const std::string list = fs::is_regular_file(path_ / kList) ? read_text(path_ / kList) : "";
  if (!list.starts_with(kHeading)) {
    throw error("{}: it holds files that bitwright did not write; name a new or an empty folder", name_.string());
  }
  for (const Path& name : entries_of(path_)) {
    const fs::file_status status = fs::symlink_status(path_ / name);
    const bool is_plain = fs::is_regular_file(status) || fs::is_directory(status);
    if (is_plain && list.find("\n" + line_for(path_, name)) != std::string::npos) continue;
    throw error("{}: '{}' was added or changed after bitwright wrote the folder; move it away, or name another folder",
                name_.string(), name.string());
  }
  return true;
}

void AtomicFolder::fail() const {
  throw error("{}: cannot write it ({}); choose a new folder in one that exists, is writable and has room",
              name_.string(), std::generic_category().message(errno));
}

}  // namespace bitwright
