// Samples in an HDF5 file, as Samsung ONE lays them out. The library that reads the file comes from the caller.
#pragma once

#include <functional>

#include "bitwright/base/files.h"
#include "bitwright/data/samples.h"

namespace bitwright {

/// Errors do not name the file.
struct Hdf5File {
  size_t count = 0;
  bool raw = false;  ///< The datasets are plain bytes.
  /// The datasets of one sample, in order. May be called from several threads at once.
  std::function<std::vector<Tensor>(size_t)> read;
};

using Hdf5Opener = Hdf5File (*)(const Path&);
void set_hdf5_opener(Hdf5Opener opener);

Samples hdf5_samples(const Path& path, const std::vector<Value>& inputs);

}  // namespace bitwright
