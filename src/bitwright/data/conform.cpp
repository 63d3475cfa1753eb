#include "bitwright/data/conform.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

/// The exponent bits of every element in a 64-bit word.
uint64_t exponent_mask(DType type) {
  // clang-format off
  switch (type) {
    case DType::Float16: return 0x7C00'7C00'7C00'7C00;
    case DType::BFloat16: return 0x7F80'7F80'7F80'7F80;
    case DType::Float32: return 0x7F80'0000'7F80'0000;
    default: return 0x7FF0'0000'0000'0000;
  }
  // clang-format on
}

/// Adding one to an exponent carries into the sign's place only when it is all ones, as in NaN and infinity.
bool all_finite(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return true;
  const uint64_t mask = exponent_mask(tensor.dtype());
  const uint64_t ones = mask & ~(mask << 1U);
  const uint64_t signs = (mask << 1U) & ~mask;
  uint64_t carries = 0;
  std::span<const std::byte> bytes = tensor.bytes().view;
  const auto take = [&](size_t offset, size_t size) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[offset], size);
    carries |= (word & mask) + ones;
  };
  constexpr size_t kBlock = 512;  // A fixed length lets the compiler vectorise the inner loop.
  for (; bytes.size() >= kBlock; bytes = bytes.subspan(kBlock)) {
    for (size_t i = 0; i < kBlock; i += 8) take(i, 8);
  }
  for (size_t i = 0; i < bytes.size(); i += 8) take(i, std::min<size_t>(8, bytes.size() - i));
  return (carries & signs) == 0;
}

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
