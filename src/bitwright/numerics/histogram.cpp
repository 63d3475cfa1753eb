#include "bitwright/numerics/histogram.h"

#include <array>
#include <bit>
#include <utility>

#include "bitwright/base/random.h"
#include "bitwright/numerics/kernels.h"

namespace bitwright {
namespace {

constexpr size_t kChunk = 4096;         // elements filtered at a time, so that the survivors stay in the cache
constexpr size_t kStretch = 32;         // neighbours that are sampled together
constexpr size_t kLeastSampled = 8192;  // elements
constexpr size_t kSparsestSampling = 32;

uint32_t bin_of(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return ((bits >> 15U) & 0xFFFEU) | (bits >> 31U);
}

/// Counts into a full-width table, which it leaves all zero again.
class Tally {
 public:
  void add(std::span<const float> values, Range bulk, bool inside, uint64_t weight) {
    for (size_t first = 0; first < values.size(); first += kChunk) {
      const auto chunk = values.subspan(first, std::min(kChunk, values.size() - first));
      uint32_t lowest = lowest_;
      for (const float value : std::span(kept_.data(), select_values(chunk, bulk, inside, kept_.data()))) {
        const uint32_t bin = bin_of(value);
        table_[bin] += weight;
        lowest = std::min(lowest, bin);
      }
      lowest_ = lowest;
    }
  }

  Histogram take(float magnitude) {
    const uint32_t end = bin_of(-magnitude) + 1;
    if (lowest_ >= end) return {};
    Histogram histogram{lowest_, {table_.begin() + lowest_, table_.begin() + end}};
    std::fill(table_.begin() + lowest_, table_.begin() + end, 0);
    lowest_ = Histogram::kBins;
    return histogram;
  }

 private:
  std::vector<uint64_t> table_ = std::vector<uint64_t>(Histogram::kBins);
  std::array<float, kChunk + kKernelSlack> kept_{};
  uint32_t lowest_ = Histogram::kBins;
};

}  // namespace

void Histogram::merge(const Histogram& other) {
  if (other.counts.empty()) return;
  if (counts.empty()) first = other.first;
  if (other.first < first) counts.insert(counts.begin(), std::exchange(first, other.first) - other.first, 0);
  const size_t offset = other.first - first;
  counts.resize(std::max(counts.size(), offset + other.counts.size()));
  for (size_t i = 0; i < other.counts.size(); ++i) counts[offset + i] += other.counts[i];
}

Range Histogram::bin(size_t index) const {
  const uint32_t number = first + index;
  const auto inner = std::bit_cast<float>((number >> 1U) << 16U);
  const auto outer = std::bit_cast<float>((number >> 1U) << 16U | 0xFFFFU);
  return (number & 1U) != 0 ? Range{-outer, -inner} : Range{inner, outer};
}

Histogram histogram_of(std::span<const float> values, Range range) {
  if (range.empty()) return {};
  thread_local Tally tally;
  const Range bulk{std::min(range.min / 2, 0.0F), std::max(range.max / 2, 0.0F)};
  tally.add(values, bulk, false, 1);

  // One stretch in every `period`, at a place that varies so as not to fall in step with rows or channels.
  const size_t period = std::clamp<size_t>(values.size() / kLeastSampled, 1, kSparsestSampling);
  const size_t sampled = period == 1 ? 0 : values.size() - values.size() % (period * kStretch);
  Random places(0);
  for (size_t first = 0; first < sampled; first += period * kStretch) {
    tally.add(values.subspan(first + places.below(period) * kStretch, kStretch), bulk, true, period);
  }
  tally.add(values.subspan(sampled), bulk, true, 1);
  return tally.take(std::abs(range.magnitude()));
}

}  // namespace bitwright
