// Private to this folder: the read-only file mappings that this process made.
#pragma once

#include <functional>

#include "bitwright/base/tensor.h"

namespace bitwright {

/// `offset` is a multiple of the page size. `unmapped` runs once the last share is gone. On failure the result is empty
/// and errno says why.
Bytes map_range(int descriptor, size_t offset, size_t size, std::function<void()> unmapped = {});

/// The whole mapping that holds `bytes`, or nothing.
std::span<const std::byte> mapping_of(std::span<const std::byte> bytes);

}  // namespace bitwright
