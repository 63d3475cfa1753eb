// The fields of a plain struct, so that code which visits them all cannot miss one that is added later.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <tuple>
#include <utility>

namespace bitwright {

/// Converts to anything, and is never evaluated.
struct AnyField {
  template <class T>
  operator T() const {  // NOLINT(google-explicit-constructor)
    std::abort();
  }
};

/// The most values that can initialise a T. Specialise it for a struct with constructors.
template <class T, class... Fields>
constexpr size_t field_count() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return field_count<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

template <class First, class Second>
auto fields_of(std::pair<First, Second>& pair) {
  return std::tie(pair.first, pair.second);
}

template <class First, class Second>
auto fields_of(const std::pair<First, Second>& pair) {
  return std::tie(pair.first, pair.second);
}

/// A tuple of references.
template <class T>
auto fields_of(T& whole) {
  constexpr size_t kCount = field_count<std::remove_const_t<T>>();
  static_assert(kCount <= 26, "add a row");
#define BITWRIGHT_TIE(count, ...)    \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = whole;     \
    return std::tie(__VA_ARGS__);    \
  }
  BITWRIGHT_TIE(1, a)
  BITWRIGHT_TIE(2, a, b)
  BITWRIGHT_TIE(3, a, b, c)
  BITWRIGHT_TIE(4, a, b, c, d)
  BITWRIGHT_TIE(5, a, b, c, d, e)
  BITWRIGHT_TIE(6, a, b, c, d, e, f)
  BITWRIGHT_TIE(7, a, b, c, d, e, f, g)
  BITWRIGHT_TIE(8, a, b, c, d, e, f, g, h)
  BITWRIGHT_TIE(9, a, b, c, d, e, f, g, h, i)
  BITWRIGHT_TIE(10, a, b, c, d, e, f, g, h, i, j)
  BITWRIGHT_TIE(11, a, b, c, d, e, f, g, h, i, j, k)
  BITWRIGHT_TIE(12, a, b, c, d, e, f, g, h, i, j, k, l)
  BITWRIGHT_TIE(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  BITWRIGHT_TIE(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  BITWRIGHT_TIE(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  BITWRIGHT_TIE(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  BITWRIGHT_TIE(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  BITWRIGHT_TIE(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  BITWRIGHT_TIE(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  BITWRIGHT_TIE(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  BITWRIGHT_TIE(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  BITWRIGHT_TIE(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  BITWRIGHT_TIE(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  BITWRIGHT_TIE(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
  BITWRIGHT_TIE(25, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y)
  BITWRIGHT_TIE(26, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z)
#undef BITWRIGHT_TIE
}

}  // namespace bitwright
