#include "bitwright/numerics/column_summary.h"

#include "bitwright/numerics/kernels.h"

namespace bitwright {

void ColumnSummary::merge(const ColumnSummary& other) {
  if (other.rows == 0) return;
  if (rows == 0) {
    *this = other;
    return;
  }
  rows += other.rows;
  if (ranges.size() != other.ranges.size()) *this = {.rows = rows};
  for (size_t i = 0; i < ranges.size(); ++i) {
    ranges[i] = ranges[i].hull(other.ranges[i]);
    sums[i] += other.sums[i];
    squares[i] += other.squares[i];
  }
}

ColumnSummary ColumnSummary::with_headroom() const {
  Range whole;
  for (const Range range : ranges) whole = whole.hull(range);
  const float share = 6 / std::pow(static_cast<float>(rows), 0.6F);
  ColumnSummary wider = *this;
  for (float Range::* const end : {&Range::min, &Range::max}) {
    std::vector<float> reaches;
    for (size_t i = 0; i < ranges.size(); ++i) reaches.push_back(ranges[i].*end - mean(i));
    std::vector<float> sorted = reaches;
    std::ranges::sort(sorted);
    for (size_t i = 0; i < ranges.size(); ++i) {
      const float further = ranges[i].*end + share * (reaches[i] + sorted[sorted.size() / 2]);
      wider.ranges[i].*end = std::clamp(further, whole.min, whole.max);
    }
  }
  return wider;
}

float ColumnSummary::mean(size_t column) const { return static_cast<float>(sums[column] / static_cast<double>(rows)); }

float ColumnSummary::power(size_t column, float offset) const {
  const double about_zero = squares[column] / static_cast<double>(rows);
  const double centre = sums[column] / static_cast<double>(rows);
  return static_cast<float>(std::max(0.0, about_zero + offset * (offset - 2 * centre)));
}

ColumnSummary summarise_columns(std::span<const float> values, size_t width) {
  if (values.empty()) return {};
  ColumnSummary summary{{}, std::vector<double>(width), std::vector<double>(width), values.size() / width};
  std::vector<float> low(width, Range::kInfinity);
  std::vector<float> high(width, -Range::kInfinity);
  for (size_t first = 0; first < values.size(); first += width) {
    widen(values.subspan(first, width), low.data(), high.data());
    for (size_t i = 0; i < width; ++i) {
      const double value = values[first + i];
      summary.sums[i] += value;
      summary.squares[i] += value * value;
    }
  }
  for (size_t i = 0; i < width; ++i) summary.ranges.push_back({low[i], high[i]});
  return summary;
}

}  // namespace bitwright
