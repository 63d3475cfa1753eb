#include "bitwright/numerics/pairs.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace bitwright {

float scale_for_pairs(std::span<const float> row, float smallest, int limit) {
  constexpr int kCandidates = 16;
  const auto steps = static_cast<float>(limit);
  std::vector<float> sums;
  for (size_t i = 0; i + 1 < row.size(); i += 2) {
    if (const float sum = std::abs(row[i] + row[i + 1]); sum > steps * smallest) sums.push_back(sum);
  }
  if (sums.empty()) return smallest;

  const float largest = std::ranges::max(sums) / steps;
  float best = largest;
  double least = INFINITY;
  for (int i = 0; i <= kCandidates; ++i) {
    const double scale = std::lerp(smallest, largest, static_cast<float>(i) / kCandidates);
    double error = static_cast<double>(row.size()) * scale * scale / 12;
    for (const float sum : sums) error += std::pow(std::max(0.0, sum - steps * scale), 2) / 2;
    if (error < least) {
      least = error;
      best = static_cast<float>(scale);
    }
  }
  return best;
}

void limit_pairs(std::span<float> codes, std::span<const float> exact, int limit) {
  const auto most = static_cast<float>(limit);
  for (size_t i = 0; i + 1 < codes.size(); i += 2) {
    if (std::abs(codes[i] + codes[i + 1]) <= most) continue;
    const float sum = std::copysign(most, codes[i] + codes[i + 1]);
    codes[i] = std::rint((exact[i] - exact[i + 1] + sum) / 2);
    codes[i + 1] = sum - codes[i];
  }
}

}  // namespace bitwright
