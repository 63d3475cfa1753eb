#include "bitwright/numerics/column_summary.h"

#include "bitwright/numerics/kernels.h"
#include "bitwright/numerics/quantile.h"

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

Range ColumnSummary::range() const {
  Range whole;
  for (const Range own : ranges) whole = whole.hull(own);
  return whole;
}

float ColumnSummary::tail_weight() const {
  std::vector<float> crests;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const float centre = mean(i);
    const float deviation = std::sqrt(power(i, centre));
    const float reach = std::max(ranges[i].max - centre, centre - ranges[i].min);
    if (deviation > 0) crests.push_back(reach / deviation);
  }
  return std::clamp((median(std::move(crests)) - 6) / 9, 0.0F, 1.0F);
}

ColumnSummary ColumnSummary::with_headroom() const {
  const Range whole = range();
  const float share = 6 / std::pow(static_cast<float>(rows), 0.6F);
  const float common_share = share + tail_weight();
  ColumnSummary wider = *this;
  for (float Range::* const end : {&Range::min, &Range::max}) {
    std::vector<float> reaches;
    for (size_t i = 0; i < ranges.size(); ++i) reaches.push_back(ranges[i].*end - mean(i));
    const float common = common_share * median(reaches);
    for (size_t i = 0; i < ranges.size(); ++i) {
      const float further = ranges[i].*end + share * reaches[i] + common;
      wider.ranges[i].*end = std::clamp(further, whole.min, whole.max);
    }
  }
  return wider;
}

ColumnSummary ColumnSummary::moved(std::span<const float> offsets, std::span<const float> gains) const {
  ColumnSummary result = *this;
  const auto count = static_cast<double>(rows);
  for (size_t i = 0; i < ranges.size(); ++i) {
    result.ranges[i] = {(ranges[i].min - offsets[i]) * gains[i], (ranges[i].max - offsets[i]) * gains[i]};
    result.sums[i] = (sums[i] - offsets[i] * count) * gains[i];
    result.squares[i] = count * power(i, offsets[i]) * gains[i] * gains[i];
  }
  return result;
}

// Each tail is taken to fall as the power law that leads from one deviation to the extreme, which one row in all
// passes.
float ColumnSummary::unseen_clipping(size_t column, Range kept) const {
  constexpr float kHeaviestTail = 2.5F;
  const auto count = static_cast<float>(rows);
  const float centre = mean(column);
  const float deviation = std::sqrt(power(column, centre));
  float sum = 0;
  for (float Range::* const end : {&Range::min, &Range::max}) {
    const float reach = std::abs(ranges[column].*end - centre);
    const float room = std::max(std::abs(kept.*end - centre), reach);
    if (deviation == 0 || reach <= deviation) continue;
    const float exponent = std::max(std::log(count) / std::log(reach / deviation), kHeaviestTail);
    sum += 2 * room * room * std::pow(reach / room, exponent) / ((exponent - 1) * (exponent - 2));
  }
  return sum / count;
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
