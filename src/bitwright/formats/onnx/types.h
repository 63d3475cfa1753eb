// ONNX's numbers for element types (TensorProto.DataType), as Cast's `to` attribute holds them.
#pragma once

#include <array>
#include <utility>

#include "bitwright/base/dtype.h"

namespace bitwright::onnx_format {

inline constexpr std::array<std::pair<DType, int>, 15> kOnnxTypes{{
    {DType::Float32, 1},
    {DType::UInt8, 2},
    {DType::Int8, 3},
    {DType::UInt16, 4},
    {DType::Int16, 5},
    {DType::Int32, 6},
    {DType::Int64, 7},
    {DType::Bool, 9},
    {DType::Float16, 10},
    {DType::Float64, 11},
    {DType::UInt32, 12},
    {DType::UInt64, 13},
    {DType::BFloat16, 16},
    {DType::UInt4, 21},
    {DType::Int4, 22},
}};

/// 0 for DType::Unknown.
constexpr int onnx_type(DType dtype) {
  for (const auto& [own, number] : kOnnxTypes) {
    if (own == dtype) return number;
  }
  return 0;
}

/// DType::Unknown for the types that only pass through: strings, complex numbers, small floats.
constexpr DType dtype_of_onnx(int type) {
  for (const auto& [own, number] : kOnnxTypes) {
    if (number == type) return own;
  }
  return DType::Unknown;
}

}  // namespace bitwright::onnx_format
