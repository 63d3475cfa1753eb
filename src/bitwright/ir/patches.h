// The vectors that a layer multiplies by its weight matrix.
#pragma once

#include <span>
#include <vector>

#include "bitwright/ir/traits.h"

namespace bitwright {

/// Appends `wanted` patches, or all if there are no more, drawn evenly over the input by `seed`; none if the window
/// does not fit it. Each holds the groups one after another, and each group runs as WeightMatrix's columns do.
void append_patches(const Window& window, const Shape& shape, std::span<const float> values, int64_t wanted,
                    uint64_t seed, std::vector<float>& out);

}  // namespace bitwright
