// Sums over all of a channel, in [image, channel, position] arrays: batch normalisation and a bias's gradient.
#pragma once

#include <cstdint>
#include <utility>

namespace bitwright {

struct Batch {
  int64_t images;
  int64_t channels;
  int64_t positions;
};

/// One channel of a batch normalisation: y = (x - mean) / sqrt(variance + epsilon) * gain + offset.
struct ChannelNorm {
  float gain;
  float offset;
  float epsilon;
  float mean;
  float variance;  ///< Biased.
};

float channel_sum(const Batch& batch, int64_t channel, const float* x);

/// Fills in the mean and the variance.
void normalise_channel(const Batch& batch, int64_t channel, ChannelNorm& norm, const float* x, float* y);

/// Returns the gradients of the gain and of the offset.
std::pair<float, float> channel_norm_gradient(const Batch& batch, int64_t channel, const ChannelNorm& norm,
                                              const float* x, const float* dy, float* dx);

}  // namespace bitwright
