// Samples whose boolean inputs choose a branch of the model, such as a merged decoder's `use_cache_branch`. A recording
// has few of one kind, which a plain draw would lose.
#pragma once

#include <vector>

#include "bitwright/data/samples.h"

namespace bitwright {

/// `order` with the fewest swaps across `cut` that put each setting of the switches before it, as far as there is room.
/// Only one sample is read if the model has no switch.
std::vector<size_t> with_each_setting(const Samples& samples, std::vector<size_t> order, size_t cut);

/// The same for both sides of `cut`. A setting that only one sample has goes after it.
std::vector<size_t> with_each_setting_twice(const Samples& samples, std::vector<size_t> order, size_t cut);

}  // namespace bitwright
