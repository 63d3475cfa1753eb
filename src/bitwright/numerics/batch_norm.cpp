#include "bitwright/numerics/batch_norm.h"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/batch_norm.cpp"
#include "bitwright/numerics/simd.h"
#include "bitwright/numerics/simd_loop.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace {

/// `visit(place, index of the plane's first element)`.
template <class Visit>
HWY_INLINE void for_channel(const Batch& batch, int64_t channel, const Visit& visit) {
  for (int64_t image = 0; image < batch.images; ++image) {
    const int64_t first = (image * batch.channels + channel) * batch.positions;
    for_each_vector(batch.positions, [&](auto at) HWY_ATTR { visit(at, first); });
  }
}

/// The sum of what `term` gives, with a float32 sum per plane.
template <class Term>
HWY_INLINE float sum_of(const Batch& batch, int64_t channel, const Term& term) {
  double total = 0;
  for (int64_t image = 0; image < batch.images; ++image) {
    const int64_t first = (image * batch.channels + channel) * batch.positions;
    auto sum = splat(0);
    for_each_vector(batch.positions, [&](auto at) HWY_ATTR { sum = hn::Add(sum, at.own(term(at, first))); });
    total += hn::ReduceSum(Floats(), sum);
  }
  return static_cast<float>(total);
}

}  // namespace

float channel_sum(const Batch& batch, int64_t channel, const float* x) {
  return sum_of(batch, channel, [&](auto at, int64_t first) HWY_ATTR { return at.load(x + first); });
}

void normalise_channel(const Batch& batch, int64_t channel, ChannelNorm& norm, const float* x, float* y) {
  const auto count = static_cast<float>(batch.images * batch.positions);
  const float mean = norm.mean = HWY_NAMESPACE::channel_sum(batch, channel, x) / count;
  const auto centred = [=](auto at, int64_t first) HWY_ATTR { return hn::Sub(at.load(x + first), splat(mean)); };
  const auto square = [=](auto at, int64_t first) HWY_ATTR { return hn::Mul(centred(at, first), centred(at, first)); };
  norm.variance = sum_of(batch, channel, square) / count;
  const float factor = norm.gain / std::sqrt(norm.variance + norm.epsilon);
  const float offset = norm.offset;
  for_channel(batch, channel, [=](auto at, int64_t first) HWY_ATTR {
    at.store(hn::MulAdd(centred(at, first), splat(factor), splat(offset)), y + first);
  });
}

std::pair<float, float> channel_norm_gradient(const Batch& batch, int64_t channel, const ChannelNorm& norm,
                                              const float* x, const float* dy, float* dx) {
  const auto count = static_cast<float>(batch.images * batch.positions);
  const float mean = norm.mean;
  const float inverse = 1 / std::sqrt(norm.variance + norm.epsilon);
  const auto centred = [=](auto at, int64_t first) HWY_ATTR { return hn::Sub(at.load(x + first), splat(mean)); };
  const auto product = [=](auto at, int64_t first)
                           HWY_ATTR { return hn::Mul(centred(at, first), at.load(dy + first)); };
  const float dgain = sum_of(batch, channel, product) * inverse;
  const float doffset = HWY_NAMESPACE::channel_sum(batch, channel, dy);
  // dx = gain / deviation * (dy - mean of dy - normalised x * mean of (dy * normalised x))
  const float factor = norm.gain * inverse;
  const float shift = -factor * doffset / count;
  const float slope = -factor * inverse * dgain / count;
  for_channel(batch, channel, [=](auto at, int64_t first) HWY_ATTR {
    const auto rest = hn::MulAdd(centred(at, first), splat(slope), splat(shift));
    at.store(hn::MulAdd(at.load(dy + first), splat(factor), rest), dx + first);
  });
  return {dgain, doffset};
}

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {

HWY_EXPORT(channel_sum);
HWY_EXPORT(normalise_channel);
HWY_EXPORT(channel_norm_gradient);

float channel_sum(const Batch& batch, int64_t channel, const float* x) {
  return HWY_DYNAMIC_DISPATCH(channel_sum)(batch, channel, x);
}

void normalise_channel(const Batch& batch, int64_t channel, ChannelNorm& norm, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(normalise_channel)(batch, channel, norm, x, y);
}

std::pair<float, float> channel_norm_gradient(const Batch& batch, int64_t channel, const ChannelNorm& norm,
                                              const float* x, const float* dy, float* dx) {
  return HWY_DYNAMIC_DISPATCH(channel_norm_gradient)(batch, channel, norm, x, dy, dx);
}

}  // namespace bitwright
#endif
