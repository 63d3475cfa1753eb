#include "bitwright/numerics/one_formulas.h"

#include <numeric>

namespace bitwright::one {
namespace {

constexpr double kSmallestAsymmetricScale = 1e-5;
constexpr double kSmallestSymmetricScale = 1e-8;

Scheme scheme_of(DType type, const Granularity& granularity = {}) {
  Scheme scheme = Scheme::of(type);
  scheme.symmetric = scheme.narrow = is_signed(type);
  scheme.granularity = granularity;
  scheme.rounding = Rounding::Reciprocal;
  return scheme;
}

int64_t uint8_zero_point(float low, double scale) {
  return static_cast<int64_t>(std::clamp(std::round(-std::min(low, 0.0F) / scale), 0.0, 255.0));
}

Encoding with_integer_scale(Encoding encoding, Range range) {
  encoding.scale[0] = std::max(1.0F, std::round(encoding.scale[0]));
  if (!encoding.scheme.symmetric) encoding.zero_point[0] = uint8_zero_point(range.min, encoding.scale[0]);
  return encoding;
}

}  // namespace

Encoding encode_ranges(DType type, const std::vector<Range>& ranges, const Granularity& granularity) {
  Encoding encoding{scheme_of(type, granularity)};
  const auto highest = static_cast<double>(encoding.scheme.highest());
  const bool symmetric = encoding.scheme.symmetric;
  for (const Range given : ranges) {
    const Range range = given.hull({0, 0});
    const double scale =
        symmetric ? std::max(range.magnitude() / highest, kSmallestSymmetricScale)
                  : std::max((static_cast<double>(range.max) - range.min) / highest, kSmallestAsymmetricScale);
    encoding.scale.push_back(static_cast<float>(scale));
    encoding.zero_point.push_back(symmetric ? 0 : uint8_zero_point(range.min, scale));
  }
  return encoding;
}

Encoding encode_constant(DType type, const Tensor& tensor, const Granularity& granularity) {
  Encoding encoding = encode_ranges(type, block_ranges(tensor, granularity), granularity);
  if (!encoding.scheme.symmetric) encoding.scheme.rounding = Rounding::FromLowest;
  return encoding;
}

Encoding encode_output(DType type, OutputScale kind, Range range) {
  const bool wide = type == DType::Int16;
  switch (kind) {
    case OutputScale::Logistic:
      return {scheme_of(type), {wide ? 1.0F / 32768 : 1.0F / 256}, {0}};
    case OutputScale::Tanh:
      return {scheme_of(type), {wide ? 1.0F / 32768 : 2.0F / 256}, {wide ? 0 : 128}};
    case OutputScale::Softmax:
      return {scheme_of(type), {wide ? 1.0F / 32767 : 1.0F / 255}, {0}};
    case OutputScale::Integer:
      return with_integer_scale(encode_ranges(type, {range}), range);
    case OutputScale::FromRange:
      break;
  }
  return encode_ranges(type, {range});
}

Encoding encode_exactly(DType type, const Tensor& tensor) {
  Encoding encoding{scheme_of(type, tensor.rank() == 0 ? Granularity{} : Granularity::per_channel(tensor.rank() - 1))};
  for (const float value : tensor.values<float>()) {
    encoding.scale.push_back(std::isnormal(value) ? std::abs(value) : 1);
    encoding.zero_point.push_back(value < 0 && !encoding.scheme.symmetric ? 1 : 0);
  }
  return encoding;
}

Encoding encode_bias(const Encoding& input, const Encoding& weight) {
  const bool per_tensor = weight.scheme.granularity.per_tensor();
  Encoding encoding{scheme_of(input.scheme.type == DType::Int16 ? DType::Int64 : DType::Int32,
                              per_tensor ? Granularity{} : Granularity::per_channel(0))};
  for (const float scale : weight.scale) encoding.scale.push_back(input.scale.at(0) * scale);
  encoding.zero_point.resize(encoding.scale.size());
  return encoding;
}

float percentile(std::vector<float> values, double percent) {
  std::ranges::sort(values);
  const double position = static_cast<double>(values.size() - 1) * percent / 100;
  const auto below = static_cast<size_t>(position);
  const size_t above = std::min(below + 1, values.size() - 1);
  return static_cast<float>(std::lerp(values[below], values[above], position - static_cast<double>(below)));
}

Range moving_average(std::span<const Range> ranges, size_t batch, float rate) {
  Range average;
  for (size_t first = 0; first < ranges.size(); first += batch) {
    const auto run = ranges.subspan(first, std::min(batch, ranges.size() - first));
    const Range hull = std::accumulate(run.begin(), run.end(), Range{}, [](Range a, Range b) { return a.hull(b); });
    if (first == 0) average = hull;
    average.min += rate * (hull.min - average.min);
    average.max += rate * (hull.max - average.max);
  }
  return average;
}

}  // namespace bitwright::one
