// The ops of a session with SessionOptions::training. Inputs are float32, apart from the int64 seeds. Each node has the
// attribute `threads`.
//
//   Conv(x, w, bias) -> y                                 The bias may be empty.
//   ConvGrad(x, w, dy) -> dx, dw, dbias                   Those whose bit in `wanted` is not set are empty.
//   MaxPoolGrad(x, dy) -> dx
//   BatchNorm(x, gain, offset) -> y, mean, variance
//   BatchNormGrad(x, gain, mean, variance, dy) -> dx, dgain, doffset
//   FakeQuantize(x, scale, zero, seed) -> y
//   FakeQuantizeGrad(x, scale, zero, seed, dy) -> dx, dscale
//   Dropout(x, seed) -> y
//   Extremes(x) -> lowest, highest
//
// The first three take one or two spatial axes, and always have ONNX's `strides`, `dilations`, `pads` and `auto_pad`.
#pragma once

namespace bitwright {

inline constexpr const char* kTrainingDomain = "bitwright.training";

}  // namespace bitwright
