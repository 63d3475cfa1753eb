#include "bitwright/numerics/entropy.h"

namespace bitwright {
namespace {

constexpr double kFirstHalf = 4000;  // bins on each side of the middle one
constexpr float kMostGrowth = 8;
/// What an empty bin counts for, so that the divergence is finite. The other bins pay for it in equal parts.
constexpr double kEmpty = 1e-4;
constexpr double kNever = std::numeric_limits<double>::infinity();

/// Sums over the bins that are not empty.
struct Sums {
  double bins = 0;
  double count = 0;
  double entropy = 0;  ///< Of count * log(count).
  double logs = 0;
  double reciprocals = 0;

  static Sums of(double count) {
    return count > 0 ? Sums{1, count, count * std::log(count), std::log(count), 1 / count} : Sums{};
  }

  Sums plus(const Sums& other, double sign = 1) const {
    return {bins + sign * other.bins, count + sign * other.count, entropy + sign * other.entropy,
            logs + sign * other.logs, reciprocals + sign * other.reciprocals};
  }

  /// `entropy` once each count has lost `fee`, which is well under 1, by its Taylor series.
  double entropy_after(double fee) const { return entropy - fee * (logs + bins) + fee * fee / 2 * reciprocals; }
};

class Search {
 public:
  Search(const LinearHistogram& histogram, int64_t levels) : levels_(levels), groups_(levels) {
    for (const uint64_t count : histogram.counts) {
      before_.push_back(before_.back().plus(Sums::of(static_cast<double>(count))));
    }
  }

  /// For keeping the bins from `first` to `last`.
  double divergence(int64_t first, int64_t last) {
    const double total = before_.back().count;
    const Sums low = Sums::of(before_[first + 1].count);
    const Sums high = Sums::of(total - before_[last].count);
    const int64_t step = (last - first + 1) / levels_;
    double filled = 0;
    double merged_total = 0;
    for (int64_t level = 0; level < levels_; ++level) {
      const bool is_last = level + 1 == levels_;
      const int64_t start = first + std::max<int64_t>(level * step, 1);
      const Sums inside = between(start, is_last ? last + 1 : first + (level + 1) * step);
      Sums clipped = is_last ? between(start, last).plus(high) : inside;
      if (level == 0) clipped = clipped.plus(low);
      groups_[level] = {clipped.bins, clipped.count, inside.bins > 0 ? inside.count / inside.bins : 0};
      if (inside.bins > 0) filled += clipped.bins;
      merged_total += groups_[level].mean * clipped.bins;
    }
    if (filled == 0) return kNever;

    const Sums clipped = between(first + 1, last).plus(low).plus(high);
    const auto size = static_cast<double>(last - first + 1);
    const double fee = kEmpty * (size - clipped.bins) / clipped.bins;
    const double merged_fee = kEmpty * (size - filled) / filled;
    if (merged_fee >= 1) return kNever;
    double sum = clipped.entropy_after(fee);
    for (const auto& [bins, count, mean] : groups_) {
      if (bins > 0) sum -= (count - fee * bins) * std::log(mean > 0 ? mean - merged_fee : kEmpty);
    }
    return sum / total + std::log(merged_total / total);
  }

 private:
  /// The bins of one level: how many hold anything after clipping, how much, and the mean that each gets by merging.
  struct Group {
    double bins;
    double count;
    double mean;
  };

  Sums between(int64_t start, int64_t end) const { return before_[end].plus(before_[start], -1); }

  int64_t levels_;
  std::vector<Group> groups_;
  std::vector<Sums> before_{Sums{}};
};

/// Counted in bins from the lower edge of the first.
double position_of(const LinearHistogram& histogram, double value) {
  const auto size = static_cast<double>(histogram.counts.size());
  return std::clamp(value / histogram.width + size / 2, 0.0, size - 0.5);
}

}  // namespace

LinearHistogram LinearHistogram::spanning(float first, float whole) {
  const double spanned = first > 0 ? std::clamp(first, whole / kMostGrowth, whole) : whole;
  const double width = spanned / (kFirstHalf + 0.5);
  const double more = whole > spanned ? std::floor((whole - spanned) / width) + 1 : 0;
  return {width, std::vector<uint64_t>(2 * static_cast<size_t>(kFirstHalf + more) + 1)};
}

void LinearHistogram::add(std::span<const float> values) {
  for (const float value : values) ++counts[static_cast<int64_t>(position_of(*this, value))];
}

void LinearHistogram::add(const Histogram& other, uint64_t count) {
  for (size_t i = 0; i < other.counts.size(); ++i) {
    const auto first = static_cast<uint64_t>(position_of(*this, other.bin(i).min));
    const uint64_t bins = static_cast<uint64_t>(position_of(*this, other.bin(i).max)) - first + 1;
    const auto share = [&](uint64_t done) { return (other.counts[i] * done + bins / 2) / bins; };
    for (uint64_t j = 0; j < bins; ++j) counts[first + j] += share(j + 1) - share(j);
    count -= std::min(count, other.counts[i]);
  }
  counts[counts.size() / 2] += count;
}

float entropy_threshold(const LinearHistogram& histogram, int64_t levels) {
  Search search(histogram, levels);
  const int64_t middle = std::ssize(histogram.counts) / 2;
  int64_t best = middle;
  double least = kNever;
  for (int64_t half = levels / 2; half <= middle; ++half) {
    if (const double own = search.divergence(middle - half, middle + half); own < least) {
      least = own;
      best = half;
    }
  }
  return static_cast<float>((static_cast<double>(best) + 0.5) * histogram.width);
}

}  // namespace bitwright
