#pragma once

#include "bitwright/data/samples.h"

namespace bitwright {

/// The samples, and after them variations of them up to `count` in all, if they are pictures: a model's only input, of
/// float32, with 1 or 3 channels first or last, and at least 16 rows and columns. A variation is a picture that is
/// zoomed, shifted and perhaps mirrored, with a part of another pasted over it.
Samples with_variations(const Samples& samples, size_t count, uint64_t seed);

}  // namespace bitwright
