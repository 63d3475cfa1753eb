// How real numbers map to codes: real = scale * (code - zero_point). All rounding in bitwright goes through here.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright {

/// A closed interval. The default one is empty.
struct Range {
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();

  float min = kInfinity;
  float max = -kInfinity;

  static Range unbounded() { return {-kInfinity, kInfinity}; }
  bool empty() const { return !(min <= max); }
  bool finite() const { return std::isfinite(min) && std::isfinite(max); }
  float magnitude() const { return std::max(-min, max); }
  Range hull(Range other) const { return {std::min(min, other.min), std::max(max, other.max)}; }
  Range intersection(Range other) const { return {std::max(min, other.min), std::min(max, other.max)}; }
  /// What a clamp to `limits` makes of it. Unlike the intersection, that is a point if they lie apart.
  Range clamped(Range limits) const {
    return {std::min(std::max(min, limits.min), limits.max), std::min(std::max(max, limits.min), limits.max)};
  }
  bool operator==(const Range&) const = default;
};

/// Which elements share a scale: a block size per axis, where 0 and a missing entry mean the whole axis.
struct Granularity {
  std::vector<int64_t> block;

  static Granularity per_channel(int axis);
  bool per_tensor() const;
  /// The axis with a scale per index, or -1 unless the other axes are whole.
  int channel_axis() const;
  bool blockwise() const { return !per_tensor() && channel_axis() < 0; }
  /// How many blocks lie along each axis of `shape`.
  Shape blocks(const Shape& shape) const;
  bool operator==(const Granularity& other) const;
};

enum class Rounding : uint8_t {
  HalfEven,
  HalfAway,
  Reciprocal,  ///< Half away, of the float32 product with 1 / scale.
  FromLowest,  ///< The same, counting steps up from the value of code 0, so that every tie goes up.
};

/// The form of an encoding, before any range is known.
struct Scheme {
  DType type = DType::Int8;
  int bits = 8;            ///< How many of the type's bits the codes use.
  bool symmetric = false;  ///< Zero is the middle code: 0 in a signed type.
  bool narrow = false;     ///< The lowest code is not used.
  Granularity granularity;
  Rounding rounding = Rounding::HalfEven;
  bool power_of_two = false;          ///< The codes are fixed-point numbers that span at least -1 to 1.
  DType scale_type = DType::Float32;  ///< What the file stores scales as.

  /// Every code of `type`.
  static Scheme of(DType type) { return {.type = type, .bits = bits_of(type)}; }
  /// The nearest scale that can be stored, and is no subnormal number there.
  float storable(float scale) const;
  int64_t lowest() const;
  int64_t highest() const;
  /// The zero point of a symmetric encoding.
  int64_t middle() const { return is_signed(type) ? 0 : highest() / 2 + 1; }
  bool operator==(const Scheme&) const = default;
};

/// A scheme with one scale and zero point per block, in row-major order. Float types have neither.
struct Encoding {
  Scheme scheme;
  std::vector<float> scale;
  std::vector<int64_t> zero_point;

  /// Whether the runtime finds the scale anew in each run.
  bool dynamic() const { return scale.empty() && is_integer(scheme.type); }
  /// The lowest and the highest code of one block, less its zero point.
  Range steps(size_t block = 0) const;
  /// The real values that the codes of one block span.
  Range range(size_t block = 0) const;
  /// Whether a stored code means the same number in both.
  bool same_meaning(const Encoding& other) const;
  bool operator==(const Encoding&) const = default;
};

/// "uint8 scale 0.02 zero 128", "int8 per channel on axis 0".
std::string to_text(const Encoding& encoding);

/// Fits each block to its range, widened to hold zero. An all-zero range counts as 1 wide.
Encoding encode(const Scheme& scheme, const std::vector<Range>& ranges);

/// A per-tensor encoding shrunk until no code lies outside `bounds`, so that saturation does the work of a clamp.
/// Bounds that the zero point makes unreachable are ignored.
Encoding confined(Encoding encoding, Range bounds);

/// The range of the finite elements in each block of a float32 tensor.
std::vector<Range> block_ranges(const Tensor& tensor, const Granularity& granularity);

/// Float32 to codes, saturating.
Tensor quantize(const Tensor& tensor, const Encoding& encoding);
/// Codes to float32.
Tensor dequantize(const Tensor& codes, const Encoding& encoding);
/// Float32 to the nearest float32 on the encoding's grid.
Tensor fake_quantize(const Tensor& tensor, const Encoding& encoding);

}  // namespace bitwright
