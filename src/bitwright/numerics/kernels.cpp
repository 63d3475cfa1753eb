#include "bitwright/numerics/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/kernels.cpp"
#include "bitwright/numerics/simd.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

Extent extent_of(std::span<const float> values) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  auto low = hn::Set(d, Range::kInfinity);
  auto high = hn::Set(d, -Range::kInfinity);
  auto poison = hn::Zero(d);  // x - x is NaN exactly where x is not finite
  size_t done = 0;
  for (; done + 2 * lanes <= values.size(); done += 2 * lanes) {
    const auto a = hn::LoadU(d, &values[done]);
    const auto b = hn::LoadU(d, &values[done + lanes]);
    low = hn::Min(low, hn::Min(a, b));
    high = hn::Max(high, hn::Max(a, b));
    poison = hn::Or(poison, hn::Or(hn::Sub(a, a), hn::Sub(b, b)));
  }
  Extent extent;
  if (hn::AllFalse(d, hn::IsNaN(poison))) {
    extent.range = {hn::ReduceMin(d, low), hn::ReduceMax(d, high)};
    values = values.subspan(done);
  }
  for (const float value : values) {
    extent.has_nan |= std::isnan(value);
    extent.has_infinity |= std::isinf(value);
    if (std::isfinite(value)) extent.range = extent.range.hull({value, value});
  }
  return extent;
}

void widen(std::span<const float> values, float* low, float* high) {
  const Floats d;
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    const size_t left = values.size() - i;
    const auto x = hn::LoadN(d, &values[i], left);
    const auto finite = hn::IsFinite(x);
    const auto old_low = hn::LoadN(d, low + i, left);
    const auto old_high = hn::LoadN(d, high + i, left);
    hn::StoreN(hn::MaskedMinOr(old_low, finite, old_low, x), d, low + i, left);
    hn::StoreN(hn::MaskedMaxOr(old_high, finite, old_high, x), d, high + i, left);
  }
}

size_t select_values(std::span<const float> values, Range range, bool inside, float* out) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const auto low = hn::Set(d, range.min);
  const auto high = hn::Set(d, range.max);
  size_t count = 0;
  const auto take = [&](auto x) HWY_ATTR {
    const auto outside = hn::Or(hn::Lt(x, low), hn::Gt(x, high));
    const auto wanted = inside ? hn::Not(outside) : outside;
    const auto kept = hn::And(wanted, hn::And(hn::IsFinite(x), hn::Ne(x, hn::Zero(d))));
    count += hn::CompressStore(x, kept, d, out + count);
  };
  size_t i = 0;
  for (; i + lanes <= values.size(); i += lanes) take(hn::LoadU(d, &values[i]));
  take(hn::LoadN(d, values.data() + i, values.size() - i));
  return count;
}

void round_to_codes(std::span<const float> values, const float* scale, const float* zero, int64_t step, Range codes,
                    int32_t* out) {
  const Floats d;
  const hn::RebindToSigned<Floats> integers;
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    const size_t left = values.size() - i;
    const auto divisor = step == 0 ? hn::Set(d, *scale) : hn::LoadNOr(hn::Set(d, 1), d, scale + i, left);
    const auto offset = step == 0 ? hn::Set(d, *zero) : hn::LoadN(d, zero + i, left);
    const auto steps = hn::Round(hn::Div(hn::LoadN(d, &values[i], left), divisor));
    const auto code = hn::Add(hn::IfThenZeroElse(hn::IsNaN(steps), steps), offset);
    hn::StoreN(hn::ConvertTo(integers, hn::Clamp(code, hn::Set(d, codes.min), hn::Set(d, codes.max))), integers,
               out + i, left);
  }
}

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {

HWY_EXPORT(extent_of);
HWY_EXPORT(widen);
HWY_EXPORT(select_values);
HWY_EXPORT(round_to_codes);

Extent extent_of(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(extent_of)(values); }

void widen(std::span<const float> values, float* low, float* high) { HWY_DYNAMIC_DISPATCH(widen)(values, low, high); }

size_t select_values(std::span<const float> values, Range range, bool inside, float* out) {
  return HWY_DYNAMIC_DISPATCH(select_values)(values, range, inside, out);
}

void round_to_codes(std::span<const float> values, const float* scale, const float* zero, int64_t step, Range codes,
                    int32_t* out) {
  HWY_DYNAMIC_DISPATCH(round_to_codes)(values, scale, zero, step, codes, out);
}

}  // namespace bitwright
#endif
