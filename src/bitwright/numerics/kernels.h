// The loops that see every element, compiled for each instruction set and chosen at run time.
#pragma once

#include <cstdint>
#include <span>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

/// Output buffers of the kernels below need this many spare elements.
inline constexpr size_t kKernelSlack = 64;

struct ValueExtent {
  Range range;  ///< Of the finite elements.
  bool has_infinity = false;
  bool has_nan = false;
};

ValueExtent extent_of(std::span<const float> values);

/// Widens `low[i]` and `high[i]` to hold `values[i]`, where that is finite.
void widen(std::span<const float> values, float* low, float* high);

struct ChannelSums {
  float* low;
  float* high;
  float* negatives;
  float* positives;
};

/// Widens each channel's `low` and `high` to hold its values, and adds up how many lie on each side of zero. The values
/// take turns among the channels in runs of `run`.
void sum_channels(std::span<const float> values, size_t channels, size_t run, const ChannelSums& sums);

/// Copies the finite, non-zero elements that lie inside `range`, or else those outside it. Returns their number.
size_t select_values(std::span<const float> values, Range range, bool inside, float* out);

/// out = clamp(round(values / scale) + zero, low, high), ties to even, NaN to `zero`. With `step` 1 there is a scale
/// and a zero for each element, with 0 one for all.
void round_to_codes(std::span<const float> values, const float* scale, const float* zero, int64_t step, Range codes,
                    int32_t* out);

}  // namespace bitwright
