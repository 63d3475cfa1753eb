#include "bitwright/numerics/encoding.h"

#include <array>

#include "bitwright/base/half.h"
#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/numerics/blocks.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/numerics/kernels.h"

namespace bitwright {
namespace {

/// How many steps `value` lies from zero. The division is in double only for codes that have more digits than float32.
double rounded_steps(float value, float scale, float zero, const Scheme& scheme) {
  if (scheme.rounding == Rounding::Reciprocal) return std::round(value * (1 / scale));
  if (scheme.rounding == Rounding::FromLowest) return std::round((value + zero * scale) * (1 / scale)) - zero;
  const double ratio = scheme.bits > 16 ? static_cast<double>(value) / scale : value / scale;
  return scheme.rounding == Rounding::HalfEven ? std::rint(ratio) : std::round(ratio);
}

/// Any width and rounding.
Tensor quantize_plainly(const Tensor& tensor, const Encoding& encoding) {
  const auto in = tensor.values<float>();
  const Scheme& scheme = encoding.scheme;
  std::vector<double> out(in.size());
  for_each_run(tensor.shape(), scheme.granularity, [&](int64_t first, int64_t count, int64_t block) {
    const float scale = encoding.scale.at(block);
    for (int64_t i = first; i < first + count; ++i) {
      const double steps = rounded_steps(in[i], scale, static_cast<float>(encoding.zero_point.at(block)), scheme);
      out[i] = std::clamp((std::isnan(steps) ? 0 : steps) + static_cast<double>(encoding.zero_point.at(block)),
                          static_cast<double>(scheme.lowest()), static_cast<double>(scheme.highest()));
    }
  });
  return Tensor(tensor.shape(), std::move(out)).cast(scheme.type);
}

template <class Code>
Tensor quantize_quickly(const Tensor& tensor, const Encoding& encoding) {
  constexpr int64_t kChunk = 1024;
  const auto in = tensor.values<float>();
  const Scheme& scheme = encoding.scheme;
  const Range codes{static_cast<float>(scheme.lowest()), static_cast<float>(scheme.highest())};
  const std::vector<float> zero(encoding.zero_point.begin(), encoding.zero_point.end());
  std::vector<Code> out(in.size());
  std::array<int32_t, kChunk> wide{};
  for_each_stretch(tensor.shape(), scheme.granularity, [&](int64_t first, int64_t count, int64_t block, int64_t step) {
    for (int64_t done = 0; done < count; done += kChunk) {
      const int64_t size = std::min(kChunk, count - done);
      const int64_t own = block + done * step;
      round_to_codes(in.subspan(first + done, size), &encoding.scale[own], &zero[own], step, codes, wide.data());
      std::copy_n(wide.begin(), size, out.begin() + first + done);
    }
  });
  return {tensor.shape(), std::move(out)};
}

template <class Code>
Tensor dequantize_from(const Tensor& codes, const Encoding& encoding) {
  const Code* in = codes.values<Code>().data();
  const std::vector<float> zeros(encoding.zero_point.begin(), encoding.zero_point.end());
  std::vector<float> out(codes.size());
  const Granularity& granularity = encoding.scheme.granularity;
  for_each_stretch(codes.shape(), granularity, [&](int64_t first, int64_t count, int64_t block, int64_t step) {
    const float* scale = &encoding.scale[block];
    const float* zero = &zeros[block];
    if (step == 0) {
      for (int64_t i = 0; i < count; ++i) out[first + i] = (static_cast<float>(in[first + i]) - *zero) * *scale;
    } else {
      for (int64_t i = 0; i < count; ++i) out[first + i] = (static_cast<float>(in[first + i]) - zero[i]) * scale[i];
    }
  });
  return {codes.shape(), std::move(out)};
}

void require_fit(const Tensor& tensor, const Encoding& encoding) {
  const auto blocks = static_cast<size_t>(element_count(encoding.scheme.granularity.blocks(tensor.shape())));
  if (encoding.scale.size() != blocks || encoding.zero_point.size() != blocks) {
    throw error("a tensor of shape {} needs {}, but has {}", to_text(tensor.shape()), counted(blocks, "scale"),
                encoding.scale.size());
  }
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

float Scheme::storable(float scale) const {
  // XNNPACK multiplies by such a scale as bfloat16, so only the digits that both types hold are used.
  return scale_type == DType::Float16 ? from_bfloat16(to_bfloat16(std::clamp(scale, 0x1p-14F, 65280.0F))) : scale;
}

int64_t Scheme::lowest() const { return (is_signed(type) ? -highest() - 1 : 0) + (narrow ? 1 : 0); }

int64_t Scheme::highest() const {
  return std::numeric_limits<int64_t>::max() >> std::max(63 - bits + (is_signed(type) ? 1 : 0), 0);
}

Range Encoding::steps(size_t block) const {
  return {static_cast<float>(scheme.lowest() - zero_point[block]),
          static_cast<float>(scheme.highest() - zero_point[block])};
}

Range Encoding::range(size_t block) const { return {scale[block] * steps(block).min, scale[block] * steps(block).max}; }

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
  encoding.scale.reserve(ranges.size());
  encoding.zero_point.reserve(ranges.size());
  for (const Range given : ranges) {
    const Range range = given.hull({0, 0});
    auto zero = static_cast<double>(scheme.middle());
    double scale = scheme.symmetric ? std::max(range.min / (low - zero), range.max / (high - zero))
                                    : (static_cast<double>(range.max) - range.min) / (high - low);
    scale = scale == 0 ? 1 / (high - low) : std::max(scale, kSmallestScale);
    if (scheme.power_of_two) scale = std::exp2(std::ceil(std::log2(std::max(range.magnitude(), 1.0F)))) / (high + 1);
    if (!scheme.symmetric) zero = std::clamp(low + std::round(-range.min / scale), low, high);
    encoding.scale.push_back(scheme.storable(static_cast<float>(scale)));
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
  std::vector<float> low(element_count(granularity.blocks(tensor.shape())), Range::kInfinity);
  std::vector<float> high(low.size(), -Range::kInfinity);
  for_each_stretch(tensor.shape(), granularity, [&](int64_t first, int64_t count, int64_t block, int64_t step) {
    if (step == 1) return widen(values.subspan(first, count), &low[block], &high[block]);
    const Range range = extent_of(values.subspan(first, count)).range;
    low[block] = std::min(low[block], range.min);
    high[block] = std::max(high[block], range.max);
  });
  set_aside(tensor);
  std::vector<Range> ranges(low.size());
  for (size_t i = 0; i < low.size(); ++i) ranges[i] = {low[i], high[i]};
  return ranges;
}

Tensor quantize(const Tensor& tensor, const Encoding& encoding) {
  const DType type = encoding.scheme.type;
  if (is_float(type)) return cast_floats(tensor, type);
  require_fit(tensor, encoding);
  if (bits_of(type) > 16 || encoding.scheme.rounding != Rounding::HalfEven) return quantize_plainly(tensor, encoding);
  if (type == DType::Int8) return quantize_quickly<int8_t>(tensor, encoding);
  if (type == DType::UInt8) return quantize_quickly<uint8_t>(tensor, encoding);
  if (bits_of(type) == 4) return quantize_quickly<int8_t>(tensor, encoding).cast(type);
  return quantize_quickly<int32_t>(tensor, encoding).cast(type);
}

Tensor dequantize(const Tensor& codes, const Encoding& encoding) {
  if (is_float(codes.dtype())) return cast_floats(codes, DType::Float32);
  require_fit(codes, encoding);
  if (codes.dtype() == DType::Int8) return dequantize_from<int8_t>(codes, encoding);
  if (codes.dtype() == DType::UInt8) return dequantize_from<uint8_t>(codes, encoding);
  if (bits_of(codes.dtype()) == 4) return dequantize_from<int8_t>(codes.cast(DType::Int8), encoding);
  return dequantize_from<float>(codes.cast(DType::Float32), encoding);
}

Tensor fake_quantize(const Tensor& tensor, const Encoding& encoding) {
  return dequantize(quantize(tensor, encoding), encoding);
}

}  // namespace bitwright
