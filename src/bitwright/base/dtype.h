#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace bitwright {

/// An element type. `Unknown` also stands for values that are not tensors, and for types that only pass through.
enum class DType : uint8_t {
  Unknown,
  Float32,
  Float64,
  Float16,
  BFloat16,
  Int4,
  UInt4,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Bool,
};

/// NumPy's name: "float32", "uint8".
std::string_view to_text(DType type);
std::optional<DType> dtype_named(std::string_view name);

int bits_of(DType type);
bool is_float(DType type);
bool is_integer(DType type);
bool is_signed(DType type);

template <class T>
inline constexpr DType kDTypeOf = DType::Unknown;
// clang-format off
template <> inline constexpr DType kDTypeOf<float> = DType::Float32;
template <> inline constexpr DType kDTypeOf<double> = DType::Float64;
template <> inline constexpr DType kDTypeOf<int8_t> = DType::Int8;
template <> inline constexpr DType kDTypeOf<uint8_t> = DType::UInt8;
template <> inline constexpr DType kDTypeOf<int16_t> = DType::Int16;
template <> inline constexpr DType kDTypeOf<uint16_t> = DType::UInt16;
template <> inline constexpr DType kDTypeOf<int32_t> = DType::Int32;
template <> inline constexpr DType kDTypeOf<uint32_t> = DType::UInt32;
template <> inline constexpr DType kDTypeOf<int64_t> = DType::Int64;
template <> inline constexpr DType kDTypeOf<uint64_t> = DType::UInt64;
// clang-format on

}  // namespace bitwright
