// Arrays whose type and shape are known before their elements are read. Errors do not name the file.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bitwright/base/text.h"
#include "bitwright/base/workers.h"
#include "bitwright/data/data.h"
#include "bitwright/data/open_file.h"

namespace bitwright {

struct Array {
  std::string name;              ///< Empty when it has none.
  DType dtype = DType::Unknown;  ///< Unknown when the elements are not plain numbers.
  std::string contents;          ///< What they are instead.
  Shape shape;
  /// Makes the elements readable, in row-major order and little-endian. That may take a pass over all of them.
  std::function<ByteReader(const Workers&)> open;

  /// All of it. The type must be known.
  Tensor read(const Workers& workers) const { return {dtype, shape, open(workers)(0, byte_count(dtype, shape))}; }
};

/// Whether its name is that of an .npy or .npz file.
bool is_array_file(const Path& path);

/// The arrays of such a file.
std::vector<Array> arrays_in(const Path& path);
std::vector<Array> arrays_in(const NamedArrays& tensors);

}  // namespace bitwright
