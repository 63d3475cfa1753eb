#include "bitwright/numerics/descent.h"

#include <cassert>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/descent.cpp"
#include "bitwright/numerics/simd.h"
#include "bitwright/numerics/simd_loop.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {

/// For Adam, `how.rate` already holds the correction for the step.
void move_values(std::span<float> values, const float* gradient, Descent how, float* first, float* second) {
  const auto blend = [](auto mean, auto next, float keep)
                         HWY_ATTR { return hn::MulAdd(mean, splat(keep), hn::Mul(next, splat(1 - keep))); };
  for_each_vector(values.size(), [=](auto at) HWY_ATTR {
    const auto w = at.load(values.data());
    const auto sign = hn::IfThenElseZero(hn::Ne(w, splat(0)), hn::CopySign(splat(1), w));
    const auto g = hn::MulAdd(sign, splat(how.l1), hn::MulAdd(w, splat(how.l2), at.load(gradient)));
    if (how.kind == Descent::Kind::Sgd) {
      const auto velocity = hn::MulAdd(at.load(first), splat(how.momentum), hn::Mul(g, splat(how.rate)));
      at.store(velocity, first);
      at.store(hn::Sub(w, velocity), values.data());
    } else {
      const auto m = blend(at.load(first), g, how.momentum);
      const auto v = blend(at.load(second), hn::Mul(g, g), how.momentum2);
      at.store(m, first);
      at.store(v, second);
      at.store(hn::NegMulAdd(hn::Div(m, hn::Add(hn::Sqrt(v), splat(how.epsilon))), splat(how.rate), w), values.data());
    }
  });
}

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {

HWY_EXPORT(move_values);

void descend(std::span<float> values, std::span<const float> gradient, const Descent& descent, Momenta& momenta) {
  assert(values.size() == gradient.size());
  Descent how = descent;
  const auto step = static_cast<double>(++momenta.steps);
  momenta.first.resize(values.size());
  if (how.kind == Descent::Kind::Adam) {
    momenta.second.resize(values.size());
    how.rate *= static_cast<float>(std::sqrt(1 - std::pow(how.momentum2, step)) / (1 - std::pow(how.momentum, step)));
  }
  HWY_DYNAMIC_DISPATCH(move_values)(values, gradient.data(), how, momenta.first.data(), momenta.second.data());
}

}  // namespace bitwright
#endif
