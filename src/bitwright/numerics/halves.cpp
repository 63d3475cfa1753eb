#include "bitwright/numerics/halves.h"

#include <algorithm>
#include <array>

#include "bitwright/base/half.h"
#include "bitwright/base/spill.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/halves.cpp"
#include "bitwright/numerics/simd.h"

// Integer arithmetic, not Highway's conversions: without F16C those saturate, and an overflow must show.
HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Halves = hn::Rebind<uint16_t, Floats>;

/// Drops `kBits` bits, to nearest with ties to even.
template <int kBits>
hn::Vec<Words> shortened(hn::Vec<Words> bits) {
  const auto odd = hn::And(hn::ShiftRight<kBits>(bits), hn::Set(Words(), 1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, hn::Set(Words(), (1U << (kBits - 1U)) - 1)), odd));
}

HWY_INLINE hn::Vec<Words> half_bits(hn::Vec<Floats> x, bool brain) {
  const Floats d;
  const Words w;
  const auto top = hn::ShiftRight<16>(hn::BitCast(w, x));
  const auto is_nan = hn::RebindMask(w, hn::IsNaN(x));
  if (brain) return hn::IfThenElse(is_nan, hn::Or(top, hn::Set(w, 0x40)), shortened<16>(hn::BitCast(w, x)));
  const auto magnitude = hn::Abs(x);
  const auto normal = shortened<13>(hn::Sub(hn::BitCast(w, magnitude), hn::Set(w, 112U << 23U)));
  // The last bit of a half is 2^-24, so the sum rounds to the subnormal numbers' steps.
  const auto half = hn::Set(d, 0.5F);
  const auto subnormal = hn::Sub(hn::BitCast(w, hn::Add(magnitude, half)), hn::BitCast(w, half));
  const auto is_small = hn::RebindMask(w, hn::Lt(magnitude, hn::Set(d, 0x1p-14F)));
  const auto bits = hn::IfThenElse(is_small, subnormal, hn::Min(normal, hn::Set(w, 0x7C00)));
  return hn::Or(hn::IfThenElse(is_nan, hn::Set(w, 0x7E00), bits), hn::And(top, hn::Set(w, 0x8000)));
}

void narrow(std::span<const float> values, bool brain, uint16_t* out) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= values.size(); i += lanes) {
    hn::StoreU(hn::TruncateTo(Halves(), half_bits(hn::LoadU(d, &values[i]), brain)), Halves(), out + i);
  }
  for (; i < values.size(); ++i) out[i] = brain ? to_bfloat16(values[i]) : to_float16(values[i]);
}

void broaden(std::span<const uint16_t> halves, bool brain, float* out) {
  const Floats d;
  const Words w;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= halves.size(); i += lanes) {
    auto bits = hn::ShiftLeft<16>(hn::PromoteTo(w, hn::LoadU(Halves(), &halves[i])));
    if (!brain) {
      const auto magnitude = hn::ShiftRight<3>(hn::And(bits, hn::Set(w, 0x7FFF0000)));
      const auto finite = hn::BitCast(w, hn::Mul(hn::BitCast(d, magnitude), hn::Set(d, 0x1p112F)));
      const auto other = hn::Or(magnitude, hn::Set(w, 0x7F800000));
      bits = hn::Or(hn::And(bits, hn::Set(w, 0x80000000)),
                    hn::IfThenElse(hn::Lt(magnitude, hn::Set(w, 0x7C00U << 13U)), finite, other));
    }
    hn::StoreU(hn::BitCast(d, bits), d, out + i);
  }
  for (; i < halves.size(); ++i) out[i] = brain ? from_bfloat16(halves[i]) : from_float16(halves[i]);
}

/// Elements up to `tiny` vanish.
void add_loss(std::span<const float> values, float tiny, HalfLoss& loss) {
  const Floats d;
  auto largest = hn::Set(d, loss.magnitude);
  size_t vanished = 0;
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    const auto x = hn::Abs(hn::LoadN(d, &values[i], values.size() - i));
    largest = hn::Max(largest, hn::IfThenElseZero(hn::IsFinite(x), x));
    vanished += hn::CountTrue(d, hn::And(hn::Gt(x, hn::Zero(d)), hn::Le(x, hn::Set(d, tiny))));
  }
  loss = {hn::ReduceMax(d, largest), loss.vanished + static_cast<int64_t>(vanished)};
}

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {

HWY_EXPORT(narrow);
HWY_EXPORT(broaden);
HWY_EXPORT(add_loss);

namespace {

/// Calls `read(part, offset)` for a few megabytes at a time, and sets each part aside.
template <class T, class Read>
void in_parts(const Tensor& tensor, Read read) {
  constexpr size_t kPart = size_t{1} << 22U;
  const std::span all(reinterpret_cast<const T*>(tensor.bytes().view.data()), tensor.size());
  for (size_t first = 0; first < all.size(); first += kPart) {
    const std::span<const T> part = all.subspan(first, std::min(kPart, all.size() - first));
    read(part, first);
    set_aside(std::as_bytes(part));
  }
}

}  // namespace

Tensor cast_floats(const Tensor& tensor, DType type) {
  const bool brain = type == DType::BFloat16 || tensor.dtype() == DType::BFloat16;
  if (tensor.dtype() == DType::Float32 && is_half(type)) {
    std::vector<uint16_t> out(tensor.size());
    in_parts<float>(tensor, [&](auto part, size_t first) { HWY_DYNAMIC_DISPATCH(narrow)(part, brain, &out[first]); });
    return {type, tensor.shape(), Bytes::of(std::move(out))};
  }
  if (!is_half(tensor.dtype()) || type != DType::Float32) return tensor.cast(type);
  std::vector<float> out(tensor.size());
  in_parts<uint16_t>(tensor, [&](auto part, size_t first) { HWY_DYNAMIC_DISPATCH(broaden)(part, brain, &out[first]); });
  return {tensor.shape(), std::move(out)};
}

void round_to_half(std::span<const float> values, DType type, float* out) {
  std::array<uint16_t, 2048> halves{};
  for (size_t first = 0; first < values.size(); first += halves.size()) {
    const size_t count = std::min(halves.size(), values.size() - first);
    HWY_DYNAMIC_DISPATCH(narrow)(values.subspan(first, count), type == DType::BFloat16, halves.data());
    HWY_DYNAMIC_DISPATCH(broaden)(std::span(halves).first(count), type == DType::BFloat16, out + first);
  }
}

HalfLoss half_loss(const Tensor& tensor, DType type) {
  const float tiny = type == DType::Float16 ? 0x1p-25F : 0x1p-134F;
  HalfLoss loss;
  in_parts<float>(tensor, [&](auto part, size_t /*first*/) { HWY_DYNAMIC_DISPATCH(add_loss)(part, tiny, loss); });
  return loss;
}

bool overflows(float magnitude, DType type) {
  return std::isinf(type == DType::Float16 ? from_float16(to_float16(magnitude))
                                           : from_bfloat16(to_bfloat16(magnitude)));
}

bool underflows(float magnitude, DType type) {
  return magnitude > 0 && magnitude < (type == DType::Float16 ? 0x1p-14F : 0x1p-126F);
}

}  // namespace bitwright
#endif
