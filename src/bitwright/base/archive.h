// The container of bitwright's own binary files: named tensors after a line that says what the file is.
//
//   "bitwright <kind> <version>\n", zeros up to a multiple of 8, u64 count, and then per tensor:
//   u64-prefixed name, u64-prefixed type name, u64 rank, i64 sizes, the elements; each part padded to 8 bytes.
#pragma once

#include <map>
#include <string>

#include "bitwright/base/files.h"

namespace bitwright {

using Archive = std::map<std::string, Tensor>;

void write_archive(const Archive& archive, std::string_view kind, int version, const Path& path);

/// Throws unless `bytes` is a whole archive of this kind, in `version` or an older one. Tensors point into `bytes`.
Archive parse_archive(const Bytes& bytes, std::string_view kind, int version);

}  // namespace bitwright
