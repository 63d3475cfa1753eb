#pragma once

#include "bitwright/base/files.h"
#include "bitwright/data/data.h"

namespace bitwright {

/// Replaces `path` atomically with an uncompressed .npz; the same arrays give the same bytes. An array without a name
/// is called arr_N, as in NumPy. Types that NumPy lacks are widened: bfloat16 to float32, and four bits to eight.
void write_npz(const NamedArrays& arrays, const Path& path);

}  // namespace bitwright
