#pragma once

#include <cstdint>
#include <functional>

namespace bitwright {

/// The threads that a kernel may use. The default one has only the caller's.
struct Parallel {
  using Work = std::function<void(int64_t)>;

  int64_t threads = 1;
  /// Calls `work(i)` for each i below `count`, in any order.
  std::function<void(int64_t count, const Work& work)> for_each = [](int64_t count, const Work& work) {
    for (int64_t i = 0; i < count; ++i) work(i);
  };
};

/// Whole numbers from `begin` up to, but not including, `end`.
struct Interval {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  /// One of `parts` stretches of nearly equal size.
  Interval part(int64_t index, int64_t parts) const {
    return {begin + size() * index / parts, begin + size() * (index + 1) / parts};
  }
};

}  // namespace bitwright
