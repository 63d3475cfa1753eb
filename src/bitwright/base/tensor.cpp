#include "bitwright/base/tensor.h"

#include <algorithm>
#include <cstring>

#include "bitwright/base/text.h"

namespace bitwright {

int64_t element_count(const Shape& shape) {
  constexpr int64_t kLimit = int64_t{1} << 40;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > kLimit) {
      throw error("the shape {} is negative or too large", to_text(shape));
    }
  }
  return count;
}

size_t byte_count(DType type, const Shape& shape) { return (element_count(shape) * bits_of(type) + 7) / 8; }

std::string to_text(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return fmt::format("[{}]", join(sizes, ","));
}

Tensor::Tensor(DType dtype, Shape shape, Bytes bytes)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)), bytes_(std::move(bytes)) {
  const auto view = bytes_.view;
  if (view.size() != byte_count(dtype_, shape_)) {
    throw error("{} {} needs {} bytes, but {} are there", to_text(dtype_), to_text(shape_), byte_count(dtype_, shape_),
                view.size());
  }
  if (reinterpret_cast<uintptr_t>(view.data()) % std::max(1, bits_of(dtype_) / 8) != 0) {
    bytes_ = Bytes::of(std::vector<std::byte>(view.begin(), view.end()));
  }
}

Tensor Tensor::zeros(DType dtype, const Shape& shape) {
  return {dtype, shape, Bytes::of(std::vector<std::byte>(byte_count(dtype, shape)))};
}

bool Tensor::operator==(const Tensor& other) const {
  const auto a = bytes_.view;
  const auto b = other.bytes_.view;
  return dtype_ == other.dtype_ && shape_ == other.shape_ &&
         (a.empty() || a.data() == b.data() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

void Tensor::require(DType dtype) const {
  if (dtype != dtype_) throw error("expected a {} tensor, found {}", to_text(dtype), to_text(dtype_));
}

}  // namespace bitwright
