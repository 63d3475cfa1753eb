// The two 16-bit float types, as bit patterns. Narrowing rounds to nearest, ties to even.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace bitwright {

inline float from_float16(uint16_t half) {
  const uint32_t magnitude = (half & 0x7FFFU) << 13U;
  const float value = magnitude >= (0x7C00U << 13U) ? std::bit_cast<float>(magnitude | 0x7F800000U)
                                                    : std::bit_cast<float>(magnitude) * 0x1p112F;
  return (half & 0x8000U) != 0 ? -value : value;
}

inline uint16_t to_float16(float value) {
  const uint32_t sign = std::signbit(value) ? 0x8000U : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00U;
  if (magnitude >= 65520.0F) return sign | 0x7C00U;
  if (magnitude < 0x1p-14F) return sign | static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23U);
  return sign | ((bits + 0xFFFU + ((bits >> 13U) & 1U)) >> 13U);
}

inline float from_bfloat16(uint16_t half) { return std::bit_cast<float>(static_cast<uint32_t>(half) << 16U); }

inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16U) | 0x40U;
  return (bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U;
}

}  // namespace bitwright
