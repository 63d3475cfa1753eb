// Each channel's most extreme samples: what equalising and clipping are decided on.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright {

/// One channel on one side of zero.
struct Tail {
  static constexpr size_t kKept = 15;

  float count = 0;  ///< Of its non-zero values.
  /// The largest magnitudes that whole samples reached, in falling order, and zeros after them.
  std::array<float, kKept> peaks{};

  void add(float peak);
};

struct Extremes {
  /// The negative tails of all channels, and then the positive ones. Empty if the number of channels varies.
  std::vector<Tail> tails;
  uint64_t samples = 0;

  size_t channels() const { return tails.size() / 2; }
  std::span<const Tail> side(bool positive) const {
    return std::span(tails).subspan(positive ? channels() : 0, channels());
  }
  void merge(const Extremes& other);
};

/// Of one sample, whose channels lie along `axis`.
Extremes extremes_of(std::span<const float> values, const Shape& shape, int axis);

}  // namespace bitwright
