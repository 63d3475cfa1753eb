// Keeping the weights of large models out of memory while nothing reads them.
#pragma once

#include "bitwright/base/tensor.h"

namespace bitwright {

/// The same tensor, for keeping until later. The first 128 MB that are kept at a time stay where they are; the rest
/// move to a mapped temporary file that has no name. Throws if the disk is full. Any thread may call it.
Tensor spilled(Tensor tensor);

/// If the elements lie in a file that map_file() or spilled() mapped, their pages leave memory until they are next
/// read. Any other memory is left alone, so this is always safe, also while other threads read.
void set_aside(const Tensor& tensor);
void set_aside(std::span<const std::byte> bytes);

}  // namespace bitwright
