// Samples whose boolean inputs choose a branch of the model, such as a merged decoder's `use_cache_branch`. A recording
// has few of one kind, which a plain draw would lose.
#pragma once

#include <vector>

#include "bitwright/data/samples.h"

namespace bitwright {

/// `order` with the fewest swaps across `cut` that put each setting of the switches before it, as far as there is room.
/// Only one sample is read if the model has no switch.
std::vector<size_t> with_each_setting(const Samples& samples, std::vector<size_t> order, size_t cut);

struct Parts {
  std::vector<size_t> before;
  std::vector<size_t> after;
  std::vector<size_t> shared;  ///< Each is the only sample of its setting, and is in both parts.
};

/// `order` cut in two, with each setting on both sides as far as there is room. The parts are sorted.
Parts split_with_each_setting(const Samples& samples, std::vector<size_t> order, size_t cut);

}  // namespace bitwright
