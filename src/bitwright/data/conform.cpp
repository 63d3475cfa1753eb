#include "bitwright/data/conform.h"

#include <algorithm>
#include <cmath>

#include "bitwright/base/text.h"
#include "bitwright/numerics/finite.h"

namespace bitwright {
namespace {

/// "[0,2,17]" for the element at `index`.
std::string position(int64_t index, const Shape& shape) {
  Shape indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) indices[axis] = index % shape[axis];
  return to_text(indices);
}

int64_t first_not_finite(const std::vector<double>& values) {
  return std::ranges::find_if_not(values, [](double x) { return std::isfinite(x); }) - values.begin();
}

void require_finite(const Tensor& tensor, const Value& input) {
  if (all_finite(tensor)) return;
  const std::vector<double> values = tensor.to_vector<double>();
  const int64_t index = first_not_finite(values);
  throw error("input '{}' gets {} at {}; remove this sample, or fix what produced it", input.name,
              std::isnan(values[index]) ? "NaN" : "infinity", position(index, tensor.shape()));
}

Error cannot_hold(const Tensor& tensor, int64_t index, const Value& input) {
  return error("input '{}' is {} and cannot hold the {} value {} at {}; scale the data, or save it as {}", input.name,
               to_text(input.dtype), to_text(tensor.dtype()), tensor.to_vector<double>()[index],
               position(index, tensor.shape()), to_text(input.dtype));
}

Tensor converted(const Tensor& tensor, const Value& input) {
  Tensor result = tensor.cast(input.dtype);
  if (is_float(input.dtype)) {
    if (!all_finite(result)) throw cannot_hold(tensor, first_not_finite(result.to_vector<double>()), input);
    return result;
  }
  const std::vector<double> before = tensor.to_vector<double>();
  const std::vector<double> after = result.to_vector<double>();
  const auto changed = std::ranges::mismatch(before, after).in1;
  if (changed != before.end()) throw cannot_hold(tensor, changed - before.begin(), input);
  return result;
}

}  // namespace

Tensor conform(const Tensor& tensor, const Value& input) {
  require_finite(tensor, input);
  if (tensor.dtype() == input.dtype) return tensor;
  if (input.dtype == DType::Unknown) {
    throw error("input '{}' is not a tensor of numbers, so data cannot feed it; export the model without it",
                input.name);
  }
  if (!input.encoding || is_float(input.dtype)) return converted(tensor, input);
  if (!is_float(tensor.dtype())) {
    throw error("input '{}' is quantized to {}, but the data is {}; give real values as floats, or codes as {}",
                input.name, to_text(input.dtype), to_text(tensor.dtype()), to_text(input.dtype));
  }
  return quantize(tensor.cast(DType::Float32), *input.encoding);
}

}  // namespace bitwright
