// Tensor::cast. Elements go through long double, which holds every 64-bit integer, or through double or float where
// that is exact.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "bitwright/base/half.h"
#include "bitwright/base/tensor.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

/// Calls `visit(T{})` with the type in which `type` is stored, or is handled one element at a time.
template <class Visit>
void with_storage(DType type, Visit visit) {
  // clang-format off
  switch (type) {
    case DType::Float32: return visit(float{});
    case DType::Float64: return visit(double{});
    case DType::Int8: return visit(int8_t{});
    case DType::Bool: case DType::UInt8: case DType::Int4: case DType::UInt4: return visit(uint8_t{});
    case DType::Int16: return visit(int16_t{});
    case DType::UInt16: case DType::Float16: case DType::BFloat16: return visit(uint16_t{});
    case DType::Int32: return visit(int32_t{});
    case DType::UInt32: return visit(uint32_t{});
    case DType::Int64: return visit(int64_t{});
    case DType::UInt64: return visit(uint64_t{});
    case DType::Unknown: throw error("a tensor of unknown type cannot be converted");
  }
  // clang-format on
}

template <class T, class Wide>
T saturated(Wide value, T low = std::numeric_limits<T>::lowest(), T high = std::numeric_limits<T>::max()) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(value);
  } else {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<Wide>(low)) return low;
    return value >= static_cast<Wide>(high) ? high : static_cast<T>(std::rint(value));
  }
}

template <class Wide>
void load(DType type, const std::byte* data, int64_t first, std::span<Wide> out) {
  with_storage(type, [&]<class T>(T) {
    const T* in = reinterpret_cast<const T*>(data);
    const auto fill = [&](auto element) {
      for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<Wide>(element(first + i));
    };
    if constexpr (std::is_same_v<T, uint16_t>) {
      if (type == DType::Float16) return fill([&](size_t i) { return from_float16(in[i]); });
      if (type == DType::BFloat16) return fill([&](size_t i) { return from_bfloat16(in[i]); });
    } else if constexpr (std::is_same_v<T, uint8_t>) {
      const int sign = type == DType::Int4 ? 8 : 0;
      if (bits_of(type) == 4) return fill([&](size_t i) { return (((in[i / 2] >> (i % 2 * 4)) & 15) ^ sign) - sign; });
    }
    fill([&](size_t i) { return in[i]; });
  });
}

template <class Wide>
void store(DType type, std::span<Wide> in, std::byte* data, int64_t first) {
  with_storage(type, [&]<class T>(T) {
    T* out = reinterpret_cast<T*>(data);
    const auto fill = [&](auto convert) { std::ranges::transform(in, out + first, convert); };
    if constexpr (std::is_same_v<T, uint16_t>) {
      if (type == DType::Float16) return fill([](Wide x) { return to_float16(static_cast<float>(x)); });
      if (type == DType::BFloat16) return fill([](Wide x) { return to_bfloat16(static_cast<float>(x)); });
    } else if constexpr (std::is_same_v<T, uint8_t>) {
      if (type == DType::Bool) return fill([](Wide x) { return x != 0; });
      if (bits_of(type) == 4) {
        const int low = type == DType::Int4 ? -8 : 0;
        for (size_t i = 0; i < in.size(); ++i) {
          out[(first + i) / 2] |= (saturated<int>(in[i], low, low + 15) & 15) << ((first + i) % 2 * 4);
        }
        return;
      }
    }
    fill([](Wide x) { return saturated<T>(x); });
  });
}

template <class Wide>
Tensor cast_through(const Tensor& from, DType type) {
  constexpr int64_t kChunk = 1024;
  std::vector<std::byte> result(byte_count(type, from.shape()));
  std::array<Wide, kChunk> buffer{};
  for (int64_t first = 0; first < from.size(); first += kChunk) {
    const std::span<Wide> chunk(buffer.data(), std::min(kChunk, from.size() - first));
    load(from.dtype(), from.bytes().view.data(), first, chunk);
    store(type, chunk, result.data(), first);
  }
  return {type, from.shape(), Bytes::of(std::move(result))};
}

Tensor packed(const Tensor& from, DType type) {
  const auto in = from.values<int8_t>();
  const int8_t low = type == DType::Int4 ? -8 : 0;
  const auto high = static_cast<int8_t>(low + 15);
  const auto nibble = [=](int8_t value) { return std::min(std::max(value, low), high) & 15; };
  std::vector<uint8_t> result(byte_count(type, from.shape()));
  uint8_t* const out = result.data();
  for (size_t i = 0; i < in.size() / 2; ++i) out[i] = nibble(in[2 * i]) | nibble(in[2 * i + 1]) << 4;
  if (in.size() % 2 != 0) result.back() = nibble(in.back());
  return {type, from.shape(), Bytes::of(std::move(result))};
}

}  // namespace

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (dtype_ == DType::Int8 && bits_of(dtype) == 4) return packed(*this, dtype);
  if (dtype_ == DType::Float32 || bits_of(dtype_) <= 16) return cast_through<float>(*this, dtype);
  const auto is_long = [](DType type) { return is_integer(type) && bits_of(type) == 64; };
  return is_long(dtype) && is_long(dtype_) ? cast_through<long double>(*this, dtype)
                                           : cast_through<double>(*this, dtype);
}

}  // namespace bitwright
