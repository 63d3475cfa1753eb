#pragma once

#include "bitwright/base/files.h"

namespace bitwright {

/// Makes runs take turns at a change in a folder that is more than one rename. It waits for its turn, which also comes
/// when the holder is killed. On a file system without locks it does nothing.
class FolderLock {
 public:
  explicit FolderLock(const Path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  Path path_;
  int descriptor_ = -1;
};

}  // namespace bitwright
