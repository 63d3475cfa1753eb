#include "bitwright/numerics/finite.h"

#include <algorithm>
#include <cstring>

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

}  // namespace

// Adding one to an exponent carries into the sign's place only when it is all ones, as in NaN and infinity.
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

}  // namespace bitwright
