#include "bitwright/numerics/encoding.h"

#include "bitwright/base/text.h"
#include "bitwright/numerics/blocks.h"

namespace bitwright {
namespace {

double rounded(double x, Rounding rounding) { return rounding == Rounding::HalfEven ? std::rint(x) : std::round(x); }

/// Float32 to codes of type Code, with the division done in Real.
template <class Code, class Real>
Tensor codes_of(const Tensor& tensor, const Encoding& encoding) {
  const auto in = tensor.values<float>();
  const Scheme& scheme = encoding.scheme;
  const auto low = static_cast<Real>(scheme.lowest());
  // The largest 64-bit code is not a double.
  const Real high = std::min(static_cast<Real>(scheme.highest()), static_cast<Real>(0x1p63 - 1024));
  std::vector<Code> out(in.size());
  for_each_run(tensor.shape(), scheme.granularity, [&](int64_t first, int64_t count, int64_t block) {
    const Real scale = encoding.scale.at(block);
    const auto zero = static_cast<Real>(encoding.zero_point.at(block));
    for (int64_t i = first; i < first + count; ++i) {
      const Real steps = std::isnan(in[i]) ? 0 : std::clamp(in[i] / scale, low - zero, high - zero);
      out[i] = static_cast<Code>(rounded(steps, scheme.rounding) + zero);
    }
  });
  return {tensor.shape(), std::move(out)};
}

}  // namespace

Granularity Granularity::per_channel(int axis) {
  Granularity result{std::vector<int64_t>(axis + 1, 0)};
  result.block[axis] = 1;
  return result;
}

bool Granularity::per_tensor() const { return std::ranges::count(block, 0) == std::ssize(block); }

int Granularity::channel_axis() const {
  const auto found = std::ranges::find(block, 1);
  const bool alone = found != block.end() && std::ranges::count(block, 0) + 1 == std::ssize(block);
  return alone ? static_cast<int>(found - block.begin()) : -1;
}

Shape Granularity::blocks(const Shape& shape) const {
  Shape counts(shape.size(), 1);
  for (size_t axis = 0; axis < std::min(block.size(), shape.size()); ++axis) {
    if (block[axis] > 0) counts[axis] = (shape[axis] + block[axis] - 1) / block[axis];
  }
  return counts;
}

bool Granularity::operator==(const Granularity& other) const {
  std::vector<int64_t> a = block;
  std::vector<int64_t> b = other.block;
  a.resize(std::max(a.size(), b.size()));
  b.resize(a.size());
  return a == b;
}

int64_t Scheme::lowest() const { return (is_signed(type) ? -highest() - 1 : 0) + (narrow ? 1 : 0); }

int64_t Scheme::highest() const {
  return std::numeric_limits<int64_t>::max() >> (63 - bits + (is_signed(type) ? 1 : 0));
}

Range Encoding::range(size_t block) const {
  return {scale[block] * static_cast<float>(scheme.lowest() - zero_point[block]),
          scale[block] * static_cast<float>(scheme.highest() - zero_point[block])};
}

bool Encoding::same_meaning(const Encoding& other) const {
  return scheme.type == other.scheme.type && scale == other.scale && zero_point == other.zero_point &&
         (scale.size() == 1 || scheme.granularity == other.scheme.granularity);
}

std::string to_text(const Encoding& encoding) {
  const std::string_view type = to_text(encoding.scheme.type);
  if (encoding.scale.empty()) return std::string(type);
  if (encoding.scale.size() == 1) {
    return fmt::format("{} scale {:.6g} zero {}", type, encoding.scale[0], encoding.zero_point[0]);
  }
  const int axis = encoding.scheme.granularity.channel_axis();
  return axis >= 0 ? fmt::format("{} per channel on axis {}", type, axis)
                   : fmt::format("{} in blocks of {}", type, to_text(encoding.scheme.granularity.block));
}

Encoding encode(const Scheme& scheme, const std::vector<Range>& ranges) {
  // A product of two scales must still be a normal float.
  constexpr double kSmallestScale = 0x1p-60;
  const auto low = static_cast<double>(scheme.lowest());
  const auto high = static_cast<double>(scheme.highest());
  Encoding encoding{scheme};
  for (const Range given : ranges) {
    const Range range = given.hull({0, 0});
    double zero = is_signed(scheme.type) ? 0 : (high + 1) / 2;
    double scale = scheme.symmetric ? std::max(range.min / (low - zero), range.max / (high - zero))
                                    : (static_cast<double>(range.max) - range.min) / (high - low);
    scale = scale == 0 ? 1 : std::max(scale, kSmallestScale);
    if (!scheme.symmetric) zero = std::clamp(low + std::round(-range.min / scale), low, high);
    encoding.scale.push_back(static_cast<float>(scale));
    encoding.zero_point.push_back(static_cast<int64_t>(zero));
  }
  return encoding;
}

Encoding confined(Encoding encoding, Range bounds) {
  float& scale = encoding.scale.at(0);
  const auto shrink = [&](int64_t steps, float bound) {
    if (steps <= 0 || bound <= 0) return;
    scale = std::min(scale, bound / static_cast<float>(steps));
    while (scale * static_cast<float>(steps) > bound) scale = std::nextafter(scale, 0.0F);
  };
  if (!encoding.scheme.symmetric) {
    shrink(encoding.scheme.highest() - encoding.zero_point[0], bounds.max);
    shrink(encoding.zero_point[0] - encoding.scheme.lowest(), -bounds.min);
  }
  return encoding;
}

std::vector<Range> block_ranges(const Tensor& tensor, const Granularity& granularity) {
  const auto values = tensor.values<float>();
  std::vector<Range> ranges(element_count(granularity.blocks(tensor.shape())));
  for_each_run(tensor.shape(), granularity, [&](int64_t first, int64_t count, int64_t block) {
    Range range = ranges[block];
    for (const float value : values.subspan(first, count)) {
      if (std::isfinite(value)) range = range.hull({value, value});
    }
    ranges[block] = range;
  });
  return ranges;
}

Tensor quantize(const Tensor& tensor, const Encoding& encoding) {
  const DType type = encoding.scheme.type;
  if (is_float(type)) return tensor.cast(type);
  // Runtimes divide in float32. Wide codes need more digits than that has.
  if (bits_of(type) > 16) return codes_of<int64_t, double>(tensor, encoding).cast(type);
  if (type == DType::Int8) return codes_of<int8_t, float>(tensor, encoding);
  return codes_of<int32_t, float>(tensor, encoding).cast(type);
}

Tensor dequantize(const Tensor& codes, const Encoding& encoding) {
  if (is_float(codes.dtype())) return codes.cast(DType::Float32);
  std::vector<float> out = codes.to_vector<float>();
  for_each_run(codes.shape(), encoding.scheme.granularity, [&](int64_t first, int64_t count, int64_t block) {
    const float scale = encoding.scale.at(block);
    const auto zero = static_cast<float>(encoding.zero_point.at(block));
    for (int64_t i = first; i < first + count; ++i) out[i] = (out[i] - zero) * scale;
  });
  return {codes.shape(), std::move(out)};
}

Tensor fake_quantize(const Tensor& tensor, const Encoding& encoding) {
  return dequantize(quantize(tensor, encoding), encoding);
}

}  // namespace bitwright
