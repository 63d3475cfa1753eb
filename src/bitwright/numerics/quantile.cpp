#include "bitwright/numerics/quantile.h"

namespace bitwright {

float quantile(const Histogram& histogram, uint64_t count, double share) {
  // Each side is walked from its far end towards zero.
  double below = static_cast<double>(count) * share;
  double above = static_cast<double>(count) - below;
  for (size_t i = histogram.counts.size(); i-- > 0;) {
    const float value = histogram.bin(i).min;
    double& left = std::signbit(value) ? below : above;
    left -= static_cast<double>(histogram.counts[i]);
    if (left < 0) return value;
  }
  return 0;
}

float median(std::vector<float> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.empty() ? 0 : *middle;
}

}  // namespace bitwright
