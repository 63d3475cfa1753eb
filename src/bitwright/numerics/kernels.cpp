#include "bitwright/numerics/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/kernels.cpp"
#include "bitwright/numerics/simd.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

ValueExtent extent_of(std::span<const float> values) {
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
  ValueExtent extent;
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

/// Channels that lie side by side, so that each has a lane.
void sum_interleaved(std::span<const float> values, size_t channels, const ChannelSums& sums) {
  const Floats d;
  const auto zero = hn::Zero(d);
  const auto one = hn::Set(d, 1);
  const size_t batch = std::max<size_t>(4096 / channels, 8) * channels;  // stays in the cache for all its columns
  for (size_t first = 0; first < values.size(); first += batch) {
    const size_t end = std::min(first + batch, values.size());
    for (size_t c = 0; c < channels; c += hn::Lanes(d)) {
      const size_t left = channels - c;
      auto low = hn::LoadN(d, sums.low + c, left);
      auto high = hn::LoadN(d, sums.high + c, left);
      auto negatives = hn::LoadN(d, sums.negatives + c, left);
      auto positives = hn::LoadN(d, sums.positives + c, left);
      for (size_t i = first + c; i < end; i += channels) {
        const auto x = left >= hn::Lanes(d) ? hn::LoadU(d, &values[i]) : hn::LoadN(d, &values[i], left);
        low = hn::Min(low, x);
        high = hn::Max(high, x);
        negatives = hn::MaskedAddOr(negatives, hn::Lt(x, zero), negatives, one);
        positives = hn::MaskedAddOr(positives, hn::Gt(x, zero), positives, one);
      }
      hn::StoreN(low, d, sums.low + c, left);
      hn::StoreN(high, d, sums.high + c, left);
      hn::StoreN(negatives, d, sums.negatives + c, left);
      hn::StoreN(positives, d, sums.positives + c, left);
    }
  }
}

void sum_channels(std::span<const float> values, size_t channels, size_t run, const ChannelSums& sums) {
  if (run == 1) return sum_interleaved(values, channels, sums);
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const auto zero = hn::Zero(d);
  for (size_t first = 0; first < values.size(); first += run) {
    const size_t c = first / run % channels;
    auto low = hn::Set(d, sums.low[c]);
    auto high = hn::Set(d, sums.high[c]);
    size_t negatives = 0;
    size_t positives = 0;
    for (size_t i = 0; i < run; i += lanes) {
      const auto x = run - i >= lanes ? hn::LoadU(d, &values[first + i]) : hn::LoadN(d, &values[first + i], run - i);
      low = hn::Min(low, x);
      high = hn::Max(high, x);
      negatives += hn::CountTrue(d, hn::Lt(x, zero));
      positives += hn::CountTrue(d, hn::Gt(x, zero));
    }
    sums.low[c] = hn::ReduceMin(d, low);
    sums.high[c] = hn::ReduceMax(d, high);
    sums.negatives[c] += static_cast<float>(negatives);
    sums.positives[c] += static_cast<float>(positives);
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
HWY_EXPORT(sum_channels);
HWY_EXPORT(select_values);
HWY_EXPORT(round_to_codes);

ValueExtent extent_of(std::span<const float> values) { return HWY_DYNAMIC_DISPATCH(extent_of)(values); }

void widen(std::span<const float> values, float* low, float* high) { HWY_DYNAMIC_DISPATCH(widen)(values, low, high); }

void sum_channels(std::span<const float> values, size_t channels, size_t run, const ChannelSums& sums) {
  HWY_DYNAMIC_DISPATCH(sum_channels)(values, channels, run, sums);
}

size_t select_values(std::span<const float> values, Range range, bool inside, float* out) {
  return HWY_DYNAMIC_DISPATCH(select_values)(values, range, inside, out);
}

void round_to_codes(std::span<const float> values, const float* scale, const float* zero, int64_t step, Range codes,
                    int32_t* out) {
  HWY_DYNAMIC_DISPATCH(round_to_codes)(values, scale, zero, step, codes, out);
}

}  // namespace bitwright
#endif
