#include "bitwright/numerics/channel_means.h"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bitwright/numerics/channel_means.cpp"
#include "bitwright/numerics/simd.h"

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace {
namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Integers = hn::RebindToSigned<Floats>;
using Marks = hn::Rebind<uint8_t, Floats>;

/// A lane adds no more terms than this in float32 before its sum moves to a double.
constexpr size_t kTerms = 64;

hn::Vec<Floats> load_marks(const uint8_t* marks) {
  return hn::ConvertTo(Floats(), hn::PromoteTo(Integers(), hn::LoadU(Marks(), marks)));
}

void add_one(float value, uint8_t mark, MarkedSum& sum) {
  sum.all += value;
  sum.marked += value * static_cast<float>(mark);
  sum.marks += mark;
}

/// Sums the vectors at `first`, `first + stride` and so on below `end`, and passes the three totals to `take`.
template <class Take>
HWY_INLINE void sum_vectors(const float* values, const uint8_t* marks, size_t first, size_t end, size_t stride,
                            const Take& take) {
  const Floats d;
  auto all = hn::Zero(d);
  auto marked = hn::Zero(d);
  auto count = hn::Zero(d);
  for (size_t i = first; i < end; i += stride) {
    const auto x = hn::LoadU(d, values + i);
    const auto mark = load_marks(marks + i);
    all = hn::Add(all, x);
    marked = hn::MulAdd(x, mark, marked);
    count = hn::Add(count, mark);
  }
  take(all, marked, count);
}

void sum_run(std::span<const float> values, const uint8_t* marks, MarkedSum& sum) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const size_t whole = values.size() / lanes * lanes;
  for (size_t first = 0; first < whole; first += kTerms * lanes) {
    sum_vectors(values.data(), marks, first, std::min(first + kTerms * lanes, whole), lanes,
                [&](auto all, auto marked, auto count) HWY_ATTR {
                  sum.all += hn::ReduceSum(d, all);
                  sum.marked += hn::ReduceSum(d, marked);
                  sum.marks += hn::ReduceSum(d, count);
                });
  }
  for (size_t i = whole; i < values.size(); ++i) add_one(values[i], marks[i], sum);
}

/// A few rows of channels that lie side by side, so that each has a lane.
void sum_rows(std::span<const float> values, const uint8_t* marks, std::span<MarkedSum> sums) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  size_t c = 0;
  for (; c + lanes <= sums.size(); c += lanes) {
    sum_vectors(values.data(), marks, c, values.size(), sums.size(), [&](auto all, auto marked, auto count) HWY_ATTR {
      std::array<std::array<float, hn::MaxLanes(Floats())>, 3> totals{};
      hn::StoreU(all, d, totals[0].data());
      hn::StoreU(marked, d, totals[1].data());
      hn::StoreU(count, d, totals[2].data());
      for (size_t lane = 0; lane < lanes; ++lane) {
        sums[c + lane].all += totals[0][lane];
        sums[c + lane].marked += totals[1][lane];
        sums[c + lane].marks += totals[2][lane];
      }
    });
  }
  for (; c < sums.size(); ++c) {
    for (size_t i = c; i < values.size(); i += sums.size()) add_one(values[i], marks[i], sums[c]);
  }
}

}  // namespace

void mark_inside(std::span<const float> values, Range range, uint8_t* marks) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + lanes <= values.size(); i += lanes) {
    const auto x = hn::LoadU(d, &values[i]);
    const auto inside = hn::And(hn::Gt(x, hn::Set(d, range.min)), hn::Lt(x, hn::Set(d, range.max)));
    const auto ones = hn::IfThenElseZero(hn::RebindMask(Integers(), inside), hn::Set(Integers(), 1));
    hn::StoreU(hn::DemoteTo(Marks(), ones), Marks(), marks + i);
  }
  for (; i < values.size(); ++i) marks[i] = values[i] > range.min && values[i] < range.max ? 1 : 0;
}

void sum_marked(std::span<const float> values, const uint8_t* marks, size_t run, std::span<MarkedSum> sums) {
  const size_t step = run == 1 ? kTerms * sums.size() : run;
  for (size_t first = 0; first < values.size(); first += step) {
    const std::span<const float> part = values.subspan(first, std::min(step, values.size() - first));
    if (run == 1) {
      sum_rows(part, marks + first, sums);
    } else {
      sum_run(part, marks + first, sums[first / run % sums.size()]);
    }
  }
}

void shift_channels(std::span<const float> values, size_t run, std::span<const float> offsets, float* out) {
  const Floats d;
  const size_t lanes = hn::Lanes(d);
  const size_t step = run == 1 ? offsets.size() : run;
  for (size_t first = 0; first < values.size(); first += step) {
    const float shared = offsets[first / run % offsets.size()];
    size_t i = 0;
    for (; i + lanes <= step; i += lanes) {
      const auto offset = run == 1 ? hn::LoadU(d, &offsets[i]) : hn::Set(d, shared);
      hn::StoreU(hn::Add(hn::LoadU(d, &values[first + i]), offset), d, out + first + i);
    }
    for (; i < step; ++i) out[first + i] = values[first + i] + (run == 1 ? offsets[i] : shared);
  }
}

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bitwright {

HWY_EXPORT(mark_inside);
HWY_EXPORT(sum_marked);
HWY_EXPORT(shift_channels);

void mark_inside(std::span<const float> values, Range range, uint8_t* marks) {
  HWY_DYNAMIC_DISPATCH(mark_inside)(values, range, marks);
}

void sum_marked(std::span<const float> values, const uint8_t* marks, size_t run, std::span<MarkedSum> sums) {
  HWY_DYNAMIC_DISPATCH(sum_marked)(values, marks, run, sums);
}

void shift_channels(std::span<const float> values, size_t run, std::span<const float> offsets, float* out) {
  HWY_DYNAMIC_DISPATCH(shift_channels)(values, run, offsets, out);
}

}  // namespace bitwright
#endif
