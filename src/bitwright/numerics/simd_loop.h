// A loop over floats that is written once for whole vectors and for the rest. Include it after simd.h; like that, it is
// read once per instruction set.

HWY_BEFORE_NAMESPACE();
namespace bitwright::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;

/// The place of one vector in the arrays of a loop. Lanes past the end read as zero, and are not written.
template <bool kWhole>
struct Place {
  size_t index;
  size_t left;

  HWY_INLINE auto load(const float* array) const {
    return kWhole ? hn::LoadU(Floats(), array + index) : hn::LoadN(Floats(), array + index, left);
  }
  HWY_INLINE void store(hn::Vec<Floats> vector, float* array) const {
    kWhole ? hn::StoreU(vector, Floats(), array + index) : hn::StoreN(vector, Floats(), array + index, left);
  }
  /// Zeroes the lanes past the end.
  HWY_INLINE auto own(hn::Vec<Floats> vector) const {
    return kWhole ? vector : hn::IfThenElseZero(hn::FirstN(Floats(), left), vector);
  }
};

template <class Visit>
HWY_INLINE void for_each_vector(size_t count, const Visit& visit) {
  const size_t lanes = hn::Lanes(Floats());
  size_t index = 0;
  for (; index + lanes <= count; index += lanes) visit(Place<true>{index, lanes});
  if (index < count) visit(Place<false>{index, count - index});
}

HWY_INLINE auto splat(float value) { return hn::Set(Floats(), value); }

}  // namespace bitwright::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
