// Replacing a folder of results in one step, and never one that holds anything of the user's.
#pragma once

#include "bitwright/base/files.h"

namespace bitwright {

/// Whether `path` is `folder` or lies in it, under any name. Neither need exist.
bool lies_within(const Path& path, const Path& folder);

/// A folder that takes the place of `path` on commit(). Until then, and on any failure, `path` stays as it was.
///
/// The folder gets a list of its files. It replaces only an empty folder, or one whose files are all as its list says.
class AtomicFolder {
 public:
  explicit AtomicFolder(const Path& path);
  ~AtomicFolder();
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;

  /// Where to write the file that will be `name` in the folder. Makes the folders on its way.
  Path place_for(const Path& name) const;

  void commit();

 private:
  /// Returns whether there is a folder with files to replace.
  bool require_replaceable() const;
  [[noreturn]] void fail() const;

  Path name_;  ///< As the user wrote it.
  Path path_;
  Path draft_;
};

}  // namespace bitwright
