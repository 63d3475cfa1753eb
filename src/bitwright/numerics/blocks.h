// The one loop behind per-tensor, per-channel and blockwise arithmetic.
#pragma once

#include <algorithm>

#include "bitwright/numerics/encoding.h"

namespace bitwright {

/// Cuts a row-major tensor into stretches of neighbouring elements, and calls `visit(first, count, block, step)` for
/// each in order. Element `first + i` lies in block `block + i * step`, where `step` is 0 or 1.
template <class Visit>
void for_each_stretch(const Shape& shape, const Granularity& granularity, Visit visit) {
  const int64_t total = element_count(shape);
  if (total == 0) return;
  const Shape blocks = granularity.blocks(shape);
  int last = static_cast<int>(shape.size()) - 1;  // the innermost axis that is cut
  int64_t inner = 1;
  for (; last >= 0 && blocks[last] == 1; --last) inner *= shape[last];
  if (last < 0) return visit(0, total, 0, 0);

  const int64_t row_size = shape[last] * inner;
  const int64_t run = granularity.block[last] * inner;
  for (int64_t row = 0; row < total / row_size; ++row) {
    int64_t block = 0;
    int64_t stride = blocks[last];
    int64_t rest = row;
    for (int axis = last - 1; axis >= 0; --axis) {
      if (blocks[axis] > 1) block += rest % shape[axis] / granularity.block[axis] * stride;
      rest /= shape[axis];
      stride *= blocks[axis];
    }
    if (run == 1) {
      visit(row * row_size, row_size, block, 1);
      continue;
    }
    for (int64_t first = 0; first < row_size; first += run) {
      visit(row * row_size + first, std::min(run, row_size - first), block++, 0);
    }
  }
}

/// The same with runs that lie in one block: `visit(first, count, block)`.
template <class Visit>
void for_each_run(const Shape& shape, const Granularity& granularity, Visit visit) {
  for_each_stretch(shape, granularity, [&](int64_t first, int64_t count, int64_t block, int64_t step) {
    if (step == 0) return visit(first, count, block);
    for (int64_t i = 0; i < count; ++i) visit(first + i, 1, block + i);
  });
}

}  // namespace bitwright
