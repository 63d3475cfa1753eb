#include "bitwright/algorithms/slices.h"

#include <cmath>
#include <numeric>

#include "bitwright/base/text.h"
#include "bitwright/report/report.h"

namespace bitwright {
namespace {

constexpr double kGap = 8;              // between the peaks of two groups
constexpr double kLeastShare = 0.05;    // of the axis, for a group to be a slice
constexpr size_t kLeastValues = 8;      // in a group; fewer may be small by chance
constexpr double kFaintest = 1e-4;      // of the output's peak
constexpr double kLeastProbable = 0.1;  // for outputs within [0, 1]
constexpr double kLeastDensity = 0.1;   // of nonzero values, relative to the top group's
constexpr size_t kShortAxis = 32;       // up to this length, an index may be a slice by itself
constexpr size_t kLeastIndexValues = 256;

/// The indices, split wherever their sorted peaks have a gap. The largest come first.
std::vector<Slice> group_by_peak(std::span<const Energy> axis) {
  std::vector<size_t> order(axis.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return axis[index].peak; });

  std::vector<Slice> groups;
  double previous = 0;
  for (const size_t index : order) {
    const double peak = axis[index].peak;
    if (groups.empty() || (previous > 0 && previous >= kGap * peak)) groups.push_back({.minor = !groups.empty()});
    groups.back().indices.push_back(index);
    groups.back().energy += axis[index];
    previous = peak;
  }
  for (Slice& group : groups) std::ranges::sort(group.indices);
  return groups;
}

double density(const Energy& energy) { return static_cast<double>(energy.nonzero) / static_cast<double>(energy.count); }

/// Unlikely classes are faint, and the channels that a Relu has all but switched off are sparse.
bool carries_signal(const Energy& energy, const Energy& top, Range range) {
  if (energy.peak == 0 || energy.count < kLeastValues) return false;
  if (density(energy) < kLeastDensity * density(top)) return false;
  const bool probabilities = range.min >= 0 && range.max <= 1;
  return probabilities ? energy.peak > kLeastProbable : energy.peak >= kFaintest * range.magnitude();
}

}  // namespace

double Energy::snr_db() const {
  if (noise == 0) return kIdenticalDb;
  if (signal == 0) return 0;
  return std::clamp(10 * std::log10(signal / noise), -kIdenticalDb, kIdenticalDb);
}

std::vector<Slice> find_slices(std::span<const Energy> axis, Range range) {
  if (axis.size() < 2) return {};
  const std::vector<Slice> groups = group_by_peak(axis);
  const Energy& top = groups.front().energy;

  std::vector<Slice> slices;
  for (const Slice& group : groups) {
    if (!carries_signal(group.energy, top, range)) continue;
    const auto members = static_cast<double>(group.indices.size());
    const bool large = !group.minor || members >= kLeastShare * static_cast<double>(axis.size());
    if (groups.size() > 1 && large) slices.push_back(group);
    if (axis.size() > kShortAxis) continue;
    for (const size_t index : group.indices) {
      const Energy& energy = axis[index];
      const bool strong = energy.signal >= 0.5 * group.energy.signal / members;
      if (strong && energy.count >= kLeastIndexValues && carries_signal(energy, top, range)) {
        slices.push_back({{index}, energy, group.minor});
      }
    }
  }
  return slices;
}

std::string slice_text(size_t axis, std::span<const size_t> indices) {
  constexpr size_t kMostRuns = 4;
  std::vector<std::string> runs;
  for (size_t first = 0, end = 0; first < indices.size(); first = end) {
    if (runs.size() == kMostRuns) {
      runs.emplace_back("...");
      break;
    }
    end = first + 1;
    while (end < indices.size() && indices[end] == indices[end - 1] + 1) ++end;
    runs.push_back(end - first == 1 ? fmt::to_string(indices[first])
                                    : fmt::format("{}:{}", indices[first], indices[end - 1] + 1));
  }
  std::vector<std::string> parts(axis, ":");
  parts.push_back(runs.size() == 1 ? runs.front() : "[" + join(runs) + "]");
  return "[" + join(parts) + "]";
}

}  // namespace bitwright
