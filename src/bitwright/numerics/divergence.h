// How far the softmax of some logits lies from that of others.
#pragma once

#include <span>

namespace bitwright {

/// In nats.
struct Divergence {
  double kl = 0;  ///< The sum of p ln(p / q), where p is the expected distribution.
  /// What makes a logit of each a log probability when it is subtracted.
  double expected_offset = 0;
  double actual_offset = 0;
};

/// Both have the same size, which is not 0. A logit of minus infinity is a probability of 0.
Divergence divergence_of(std::span<const float> expected, std::span<const float> actual);

}  // namespace bitwright
