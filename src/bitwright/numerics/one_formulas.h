// The arithmetic of Samsung ONE's quantizer, digit for digit. Types are uint8 and int16, and int8 for weights.
#pragma once

#include <span>

#include "bitwright/numerics/encoding.h"

namespace bitwright::one {

/// How the scale of an op's output is chosen.
enum class OutputScale : uint8_t { FromRange, Integer, Logistic, Tanh, Softmax };

/// Asymmetric for uint8, symmetric for the others. There is a range per block of `granularity`.
Encoding encode_ranges(DType type, const std::vector<Range>& ranges, const Granularity& granularity = {});

/// Fitted to a constant's own elements.
Encoding encode_constant(DType type, const Tensor& tensor, const Granularity& granularity = {});

Encoding encode_output(DType type, OutputScale kind, Range range);

/// A scale per element, along the last axis, that makes each element one step and so exact.
Encoding encode_exactly(DType type, const Tensor& tensor);

/// int32 beside uint8 and int64 beside int16.
Encoding encode_bias(const Encoding& input, const Encoding& weight);

/// Interpolates between the sorted values. `percent` is in [0, 100], and there is at least one value.
float percentile(std::vector<float> values, double percent);

/// Starts from the hull of the first `batch` ranges, and moves by `rate` towards that of each following batch.
Range moving_average(std::span<const Range> ranges, size_t batch, float rate);

}  // namespace bitwright::one
