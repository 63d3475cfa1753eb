// Whole tensors to and from float16 and bfloat16. The results are those of base/half.h, bit for bit.
#pragma once

#include <span>

#include "bitwright/base/tensor.h"

namespace bitwright {

inline bool is_half(DType type) { return type == DType::Float16 || type == DType::BFloat16; }

/// Tensor::cast(), at the speed of memory between float32 and a half type. A mapped tensor leaves memory as it is read.
Tensor cast_floats(const Tensor& tensor, DType type);

/// `out` gets the float32 form of the nearest number of a half type, which may be infinite.
void round_to_half(std::span<const float> values, DType type, float* out);

/// What a half type does to a float32 tensor, besides rounding it.
struct HalfLoss {
  float magnitude = 0;   ///< Of the finite elements.
  int64_t vanished = 0;  ///< How many elements become zero.
};
HalfLoss half_loss(const Tensor& tensor, DType type);

/// Whether a finite number becomes infinite.
bool overflows(float magnitude, DType type);
/// Whether a number that is not zero lies below the type's normal ones, which alone have all its digits.
bool underflows(float magnitude, DType type);

}  // namespace bitwright
