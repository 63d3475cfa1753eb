#include "bitwright/numerics/extremes.h"

#include <algorithm>
#include <functional>

#include "bitwright/numerics/kernels.h"

namespace bitwright {

void Tail::add(float peak) {
  if (!(peak > peaks.back())) return;
  auto* const place = std::ranges::upper_bound(peaks, peak, std::greater());
  std::copy_backward(place, peaks.end() - 1, peaks.end());
  *place = peak;
}

void Extremes::merge(const Extremes& other) {
  if (other.samples == 0) return;
  if (samples == 0) tails.resize(other.tails.size());
  if (tails.size() != other.tails.size()) tails.clear();
  samples += other.samples;
  for (size_t i = 0; i < tails.size(); ++i) {
    tails[i].count += other.tails[i].count;
    for (const float peak : other.tails[i].peaks) {
      if (!(peak > tails[i].peaks.back())) break;
      tails[i].add(peak);
    }
  }
}

Extremes extremes_of(std::span<const float> values, const Shape& shape, int axis) {
  const size_t channels = shape.at(axis);
  if (values.empty()) return {};
  std::vector<float> sums(4 * channels);
  const ChannelSums out{sums.data(), &sums[channels], &sums[2 * channels], &sums[3 * channels]};
  sum_channels(values, channels, element_count({shape.begin() + axis + 1, shape.end()}), out);

  Extremes extremes{std::vector<Tail>(2 * channels), 1};
  for (size_t c = 0; c < channels; ++c) {
    extremes.tails[c] = {out.negatives[c], {-out.low[c]}};
    extremes.tails[channels + c] = {out.positives[c], {out.high[c]}};
  }
  return extremes;
}

}  // namespace bitwright
