// What the tests of this folder share.
#pragma once

#include <gmock/gmock.h>

#include <numeric>

#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/data/npy.h"
#include "bitwright/data/samples.h"

namespace bitwright {

inline Value input_of(const Shape& shape, std::string name = "x", DType dtype = DType::Float32) {
  return {.name = std::move(name), .dtype = dtype, .shape = to_dims(shape)};
}

/// first, first + 1, ...
inline Tensor counting(const Shape& shape, float first = 0) {
  std::vector<float> values(element_count(shape));
  std::iota(values.begin(), values.end(), first);
  return {shape, std::move(values)};
}

inline std::string npy_of(const Tensor& tensor) {
  return npy_header(tensor.dtype(), tensor.shape()) + std::string(as_text(tensor.bytes()));
}

inline Samples samples_of(const Data& data, const std::vector<Value>& inputs, const ImageOptions& options = {}) {
  return open_samples(data, inputs, options, Workers(2));
}

/// The message of the Error that `action` throws.
inline std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& failure) {
    return failure.what();
  }
  return "no error";
}

inline std::string refusal(const Data& data, const std::vector<Value>& inputs, const ImageOptions& options = {}) {
  return failure_of([&] { samples_of(data, inputs, options); });
}

}  // namespace bitwright
