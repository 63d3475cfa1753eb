// The header of NumPy's .npy format, versions 1 to 3. Errors do not name the file.
#pragma once

#include <string>
#include <string_view>

#include "bitwright/base/tensor.h"

namespace bitwright {

/// Enough of a file's start to hold any header that is accepted.
inline constexpr size_t kLongestNpyHeader = 10'240;

struct NpyHeader {
  DType dtype = DType::Unknown;  ///< Unknown when the elements are not plain numbers.
  std::string contents;          ///< What they are instead: "Python objects".
  Shape shape;
  bool fortran_order = false;
  bool big_endian = false;
  size_t size = 0;  ///< The elements start here.
};

NpyHeader parse_npy_header(std::string_view start_of_file);

/// The header of a row-major, little-endian array, padded to a multiple of 64 bytes. NumPy must have the type.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace bitwright
