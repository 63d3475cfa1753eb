#include "bitwright/base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

bool is_at(int descriptor, const Path& path) {
  struct stat held{};
  struct stat named{};
  return fstat(descriptor, &held) == 0 && lstat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace

// A file, as a lock on the folder itself does not reach other clients of NFS.
FolderLock::FolderLock(const Path& folder) : path_(folder / ".bitwright-lock") {
  while (true) {
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, DEFFILEMODE);
    if (descriptor_ < 0) {
      throw error("{}: cannot write it ({}); choose a folder that exists, is writable and has room", path_.string(),
                  std::generic_category().message(errno));
    }
    // The last holder has removed the file that this run waited for.
    if (flock(descriptor_, LOCK_EX) == 0 ? is_at(descriptor_, path_) : errno != EINTR) return;
    close(descriptor_);
  }
}

FolderLock::~FolderLock() {
  unlink(path_.c_str());
  close(descriptor_);
}

}  // namespace bitwright
