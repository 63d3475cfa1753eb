// Per-channel means over marked elements. A tensor is seen as [any, channels, run]: `run` elements of one channel lie
// side by side.
#pragma once

#include <cstdint>
#include <span>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

struct MarkedSum {
  double all = 0;
  double marked = 0;
  double marks = 0;  ///< How many elements are marked.
};

/// Writes 1 for each value that lies strictly between the ends of `range`, and 0 for the others.
void mark_inside(std::span<const float> values, Range range, uint8_t* marks);

/// Adds each value to the sums of its channel.
void sum_marked(std::span<const float> values, const uint8_t* marks, size_t run, std::span<MarkedSum> sums);

/// Writes each value plus the offset of its channel.
void shift_channels(std::span<const float> values, size_t run, std::span<const float> offsets, float* out);

}  // namespace bitwright
