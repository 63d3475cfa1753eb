#include "bitwright/numerics/ranges.h"

namespace bitwright {
namespace {

/// The magnitudes on one side of zero, with running sums that give any candidate's error in logarithmic time.
class Side {
 public:
  Side(const Histogram& histogram, bool negative) {
    for (size_t i = 0; i < histogram.counts.size(); ++i) {
      const Range bin = histogram.bin(i);
      if (histogram.counts[i] == 0 || std::signbit(bin.min) != negative) continue;
      const double x = std::abs(static_cast<double>(bin.min) + bin.max) / 2;
      const auto n = static_cast<double>(histogram.counts[i]);
      const Sums last = below_.back();
      centres_.push_back(x);
      below_.push_back({last.count + n, last.first + n * x, last.second + n * x * x});
    }
  }

  /// Values under half a step vanish, those past `limit` are clipped, and the rest err uniformly.
  double error(double limit, double step) const {
    const Sums small = below(std::min(step / 2, limit));
    const Sums kept = below(limit);
    const Sums& all = below_.back();
    const double clipped =
        (all.second - kept.second) - 2 * limit * (all.first - kept.first) + limit * limit * (all.count - kept.count);
    return small.second + (kept.count - small.count) * step * step / 12 + clipped;
  }

  /// The magnitude that `count` values exceed.
  double exceeded_by(double count) const {
    const auto kept = std::ranges::lower_bound(below_, below_.back().count - count, {}, &Sums::count) - below_.begin();
    return kept == 0 ? 0 : centres_[kept - 1] * (1 + 0x1p-8);
  }

 private:
  struct Sums {
    double count = 0;
    double first = 0;
    double second = 0;
  };

  Sums below(double x) const { return below_[std::ranges::upper_bound(centres_, x) - centres_.begin()]; }

  std::vector<double> centres_;
  std::vector<Sums> below_{Sums{}};
};

}  // namespace

Range least_error_range(const Histogram& histogram, Range whole, const Scheme& scheme) {
  constexpr int kStepsPerOctave = 32;
  constexpr int kOctaves = 6;
  whole = whole.hull({0, 0});
  const Side negative(histogram, true);
  const Side positive(histogram, false);
  const auto steps = static_cast<double>(scheme.highest() - scheme.lowest());
  const auto error = [&](Range range) {
    if (scheme.symmetric) range = {-range.magnitude(), range.magnitude()};
    const double step = (static_cast<double>(range.max) - range.min) / steps;
    return negative.error(-range.min, step) + positive.error(range.max, step);
  };

  Range best = whole;
  double least = error(best);
  const auto search = [&](auto candidate_at) {
    for (int i = 0; i <= kStepsPerOctave * kOctaves; ++i) {
      const Range candidate = candidate_at(std::exp2(static_cast<float>(-i) / kStepsPerOctave));
      if (const double own = error(candidate); own < least) {
        least = own;
        best = candidate;
      }
    }
  };
  search([&](float share) { return Range{whole.min * share, whole.max * share}; });
  for (int round = 0; round < 2; ++round) {
    search([&](float share) { return Range{best.min, whole.max * share}; });
    search([&](float share) { return Range{whole.min * share, best.max}; });
  }
  return best;
}

Range percentile_range(const Histogram& histogram, uint64_t count, Range whole, double percentile) {
  const double dropped = static_cast<double>(count) * (100 - percentile) / 100;
  const Range kept{static_cast<float>(-Side(histogram, true).exceeded_by(dropped)),
                   static_cast<float>(Side(histogram, false).exceeded_by(dropped))};
  return kept.intersection(whole.hull({0, 0}));
}

MovingRange MovingRange::of(Range range) {
  if (range.empty()) return {};
  return {(1 - kKept) * range.min, (1 - kKept) * range.max, 1 - kKept};
}

void MovingRange::merge(const MovingRange& later) {
  const double kept = 1 - later.weight;
  *this = {min_sum * kept + later.min_sum, max_sum * kept + later.max_sum, weight * kept + later.weight};
}

Range MovingRange::range() const {
  if (weight == 0) return {};
  return {static_cast<float>(min_sum / weight), static_cast<float>(max_sum / weight)};
}

}  // namespace bitwright
