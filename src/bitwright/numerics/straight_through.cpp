#include "bitwright/numerics/straight_through.h"

#include "bitwright/base/random.h"
#include "bitwright/numerics/blocks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/straight_through.cpp"
#include "bitwright/numerics/simd.h"
#include "bitwright/numerics/simd_loop.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace {

/// Which elements from `index` on are among the `share` that `key` picks. Each is hashed, so no order matters.
HWY_INLINE auto picked(uint64_t key, size_t index, float share) {
  const hn::RebindToUnsigned<Floats> d;
  auto hash = hn::Mul(hn::Iota(d, static_cast<uint32_t>(key + index)), hn::Set(d, 0x9E3779B1));
  hash = hn::Mul(hn::Xor3(hash, hn::ShiftRight<15>(hash), hn::Set(d, static_cast<uint32_t>(key >> 32U))),
                 hn::Set(d, 0x85EBCA6B));
  hash = hn::Mul(hn::Xor(hash, hn::ShiftRight<13>(hash)), hn::Set(d, 0xC2B2AE35));
  return hn::RebindMask(Floats(), hn::Lt(hn::ShiftRight<8>(hash), hn::Set(d, static_cast<uint32_t>(share * 0x1p24F))));
}

/// Calls `visit(place, x, scale, exact, wanted, got)` for each vector of a stretch. The last three are in steps from
/// the zero point: x after the clamp, then after rounding, and then within the codes.
template <class Visit>
HWY_INLINE void for_each_rounded(const FakeQuantization& how, const float* x, int64_t first, int64_t count,
                                 int64_t block, int64_t step, const Visit& visit) {
  const float* scales = &how.scale[block];
  const float* zeros = &how.zero[block];
  const auto [one_scale, one_zero] = std::pair(*scales, *zeros);
  const Range clamp = how.clamp;
  const Range codes = how.codes;
  const bool drops = how.seed.has_value();
  const uint64_t key = Random(how.seed.value_or(0)).next();
  for_each_vector(count, [&](auto at) HWY_ATTR {
    const auto value = at.load(x + first);
    const auto scale = step == 0 ? splat(one_scale) : at.load(scales);
    const auto zero = step == 0 ? splat(one_zero) : at.load(zeros);
    const auto exact = hn::Div(hn::Clamp(value, splat(clamp.min), splat(clamp.max)), scale);
    auto wanted = hn::Round(exact);
    if (drops) wanted = hn::IfThenElse(picked(key, first + at.index, 0.5F), exact, wanted);
    visit(at, value, scale, exact, wanted,
          hn::Clamp(wanted, hn::Sub(splat(codes.min), zero), hn::Sub(splat(codes.max), zero)));
  });
}

}  // namespace

void round_stretch(const FakeQuantization& how, const float* x, float* y, int64_t first, int64_t count, int64_t block,
                   int64_t step) {
  for_each_rounded(how, x, first, count, block, step,
                   [&](auto at, auto value, auto scale, auto /*exact*/, auto /*wanted*/, auto got)
                       HWY_ATTR { at.store(hn::IfThenElse(hn::IsNaN(value), value, hn::Mul(got, scale)), y + first); });
}

void pass_stretch(const FakeQuantization& how, const float* x, const float* dy, float* dx, float* dscale, int64_t first,
                  int64_t count, int64_t block, int64_t step) {
  const Range clamp = how.clamp;
  auto total = splat(0);
  for_each_rounded(how, x, first, count, block, step,
                   [&](auto at, auto value, auto /*scale*/, auto exact, auto wanted, auto got) HWY_ATTR {
                     const auto gradient = at.load(dy + first);
                     const auto inside = hn::Eq(wanted, got);
                     const auto free = hn::And(hn::Gt(value, splat(clamp.min)), hn::Lt(value, splat(clamp.max)));
                     at.store(hn::IfThenElseZero(hn::And(inside, free), gradient), dx + first);
                     const auto pull = hn::Mul(gradient, hn::Sub(got, hn::IfThenElseZero(inside, exact)));
                     if (step == 0) {
                       total = hn::Add(total, pull);
                     } else {
                       at.store(hn::Add(at.load(dscale + block), pull), dscale + block);
                     }
                   });
  dscale[block] += hn::ReduceSum(Floats(), total);
}

void drop_out(std::span<const float> x, float rate, uint64_t seed, float* y) {
  const uint64_t key = Random(seed).next();
  for_each_vector(x.size(), [&](auto at) HWY_ATTR {
    at.store(hn::IfThenZeroElse(picked(key, at.index, rate), hn::Div(at.load(x.data()), splat(1 - rate))), y);
  });
}

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {
namespace {

HWY_EXPORT(round_stretch);
HWY_EXPORT(pass_stretch);
HWY_EXPORT(drop_out);

/// Threads take slices of the tensor. Their number depends on its size alone, and so does the order of every sum.
int64_t slice_count(const Shape& shape) { return std::clamp<int64_t>(element_count(shape) / 16384, 1, 32); }

/// for_each_stretch(), with the slice as a first argument.
template <class Visit>
void for_each_slice(const FakeQuantization& how, const Parallel& parallel, const Visit& visit) {
  const int64_t slices = slice_count(how.shape);
  parallel.for_each(slices, [&](int64_t slice) {
    const Interval own = Interval{0, element_count(how.shape)}.part(slice, slices);
    for_each_stretch(how.shape, how.granularity, [&](int64_t first, int64_t count, int64_t block, int64_t step) {
      const Interval both{std::max(first, own.begin), std::min(first + count, own.end)};
      if (both.size() > 0) visit(slice, both.begin, both.size(), block + (both.begin - first) * step, step);
    });
  });
}

}  // namespace

void fake_quantize(const FakeQuantization& how, const float* x, float* y, const Parallel& parallel) {
  for_each_slice(how, parallel, [&](int64_t /*slice*/, auto... stretch) {
    HWY_DYNAMIC_DISPATCH(round_stretch)(how, x, y, stretch...);
  });
}

void fake_quantize_gradient(const FakeQuantization& how, const float* x, const float* dy, float* dx, float* dscale,
                            const Parallel& parallel) {
  const size_t blocks = how.scale.size();
  std::vector<float> sums(slice_count(how.shape) * blocks);
  for_each_slice(how, parallel, [&](int64_t slice, auto... stretch) {
    HWY_DYNAMIC_DISPATCH(pass_stretch)(how, x, dy, dx, &sums[slice * blocks], stretch...);
  });
  std::fill_n(dscale, blocks, 0);
  for (size_t i = 0; i < sums.size(); ++i) dscale[i % blocks] += sums[i];
}

void drop_out(std::span<const float> x, float rate, uint64_t seed, float* y) {
  HWY_DYNAMIC_DISPATCH(drop_out)(x, rate, seed, y);
}

}  // namespace bitwright
#endif
