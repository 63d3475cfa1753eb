// The parts of an output that deserve their own error figure. A detector that packs coordinates of 0..640 and scores of
// 0..1 into one tensor can lose every score and still look fine as a whole.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

/// Sums over a set of elements.
struct Energy {
  double signal = 0;  ///< Of the reference's squares.
  double noise = 0;   ///< Of the squared differences.
  double peak = 0;    ///< The reference's largest magnitude.
  size_t count = 0;
  size_t nonzero = 0;

  Energy& operator+=(const Energy& other) {
    signal += other.signal;
    noise += other.noise;
    peak = std::max(peak, other.peak);
    count += other.count;
    nonzero += other.nonzero;
    return *this;
  }

  /// Clamped as OutputReport::snr_db is; 0 for noise without a signal.
  double snr_db() const;
};

struct Slice {
  std::vector<size_t> indices;  ///< Ascending.
  Energy energy;
  bool minor = false;  ///< Its values are much smaller than the output's largest.
};

/// The proper subsets of one axis that carry signal, given the sums per index and the range of the whole output.
std::vector<Slice> find_slices(std::span<const Energy> axis, Range range);

/// "[:, 4:84]", "[:, :, [0, 2:5]]".
std::string slice_text(size_t axis, std::span<const size_t> indices);

}  // namespace bitwright
