// Rounding and dropping while training, and the gradients through them.
#pragma once

#include <optional>
#include <span>

#include "bitwright/numerics/encoding.h"
#include "bitwright/numerics/parallel.h"

namespace bitwright {

/// See training::fake_quantize().
struct FakeQuantization {
  Shape shape;
  Granularity granularity;
  std::span<const float> scale;  ///< One per block.
  std::span<const float> zero;
  Range codes;
  Range clamp = Range::unbounded();
  std::optional<uint64_t> seed;
};

/// NaN stays NaN.
void fake_quantize(const FakeQuantization& how, const float* x, float* y, const Parallel& parallel = {});
void fake_quantize_gradient(const FakeQuantization& how, const float* x, const float* dy, float* dx, float* dscale,
                            const Parallel& parallel = {});

/// See training::dropout(). It is its own gradient.
void drop_out(std::span<const float> x, float rate, uint64_t seed, float* y);

}  // namespace bitwright
