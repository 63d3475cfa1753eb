#include "bitwright/numerics/divergence.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/divergence.cpp"
#include "bitwright/numerics/simd.h"
// These must follow it.
#include <hwy/contrib/math/math-inl.h>

#include "bitwright/numerics/simd_loop.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace {

float peak_of(std::span<const float> logits) {
  auto peak = splat(logits[0]);
  for_each_vector(logits.size(), [&](auto at) HWY_ATTR {
    peak = hn::Max(peak, hn::IfThenElse(hn::FirstN(Floats(), at.left), at.load(logits.data()), peak));
  });
  return hn::ReduceMax(Floats(), peak);
}

Divergence divergence_kernel(std::span<const float> expected, std::span<const float> actual) {
  const float expected_peak = peak_of(expected);
  const float actual_peak = peak_of(actual);
  auto expected_sums = splat(0);
  auto actual_sums = splat(0);
  auto weighted_gaps = splat(0);
  for_each_vector(expected.size(), [&](auto at) HWY_ATTR {
    const auto wanted = hn::Sub(at.load(expected.data()), splat(expected_peak));
    const auto got = hn::Sub(at.load(actual.data()), splat(actual_peak));
    const auto weight = at.own(hn::Exp(Floats(), wanted));
    expected_sums = hn::Add(expected_sums, weight);
    actual_sums = hn::Add(actual_sums, at.own(hn::Exp(Floats(), got)));
    const auto gap = hn::IfThenElseZero(hn::Gt(weight, splat(0)), hn::Sub(wanted, got));
    weighted_gaps = hn::MulAdd(weight, gap, weighted_gaps);
  });
  const double expected_sum = hn::ReduceSum(Floats(), expected_sums);
  const double actual_sum = hn::ReduceSum(Floats(), actual_sums);
  const double kl = hn::ReduceSum(Floats(), weighted_gaps) / expected_sum + std::log(actual_sum / expected_sum);
  return {std::max(kl, 0.0), expected_peak + std::log(expected_sum), actual_peak + std::log(actual_sum)};
}

}  // namespace
}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {

HWY_EXPORT(divergence_kernel);

Divergence divergence_of(std::span<const float> expected, std::span<const float> actual) {
  return HWY_DYNAMIC_DISPATCH(divergence_kernel)(expected, actual);
}

}  // namespace bitwright
#endif
