// Tensor::transposed.
#include <algorithm>
#include <cstring>

#include "bitwright/base/tensor.h"

namespace bitwright {
namespace {

/// One axis of the result, with its strides in elements.
struct Axis {
  int64_t size = 1;
  int64_t from = 0;
  int64_t to = 0;
};

Shape strides_of(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (auto axis = std::ssize(shape) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// In tiles, so that both sides use all of each cache line.
template <size_t Width>
void copy_plane(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.size; top += kTile) {
    for (int64_t left = 0; left < columns.size; left += kTile) {
      const int64_t right = std::min(left + kTile, columns.size);
      for (int64_t r = top; r < std::min(top + kTile, rows.size); ++r) {
        for (int64_t c = left; c < right; ++c) {
          std::memcpy(to + (r * rows.to + c * columns.to) * Width, from + (r * rows.from + c * columns.from) * Width,
                      Width);
        }
      }
    }
  }
}

template <size_t Width>
void copy(const std::byte* from, std::byte* to, std::span<const Axis> axes) {
  if (axes.size() == 2) return copy_plane<Width>(from, to, axes[0], axes[1]);
  for (int64_t i = 0; i < axes[0].size; ++i) {
    copy<Width>(from + i * axes[0].from * Width, to + i * axes[0].to * Width, axes.subspan(1));
  }
}

}  // namespace

Tensor Tensor::transposed(const std::vector<int>& order) const {
  if (bits_of(dtype_) < 8) return cast(DType::Int8).transposed(order).cast(dtype_);
  Shape shape;
  for (const int axis : order) shape.push_back(shape_.at(axis));
  if (size_ == 0) return reshaped(shape);
  const Shape from = strides_of(shape_);
  const Shape to = strides_of(shape);
  std::vector<Axis> axes(2);
  for (size_t i = 0; i < order.size(); ++i) {
    if (shape[i] > 1) axes.push_back({shape[i], from[order[i]], to[i]});
  }
  // The last two are the axis that is read in order and the one that is written in order.
  std::stable_partition(axes.begin(), axes.end() - 1, [](const Axis& axis) { return axis.from != 1; });

  std::vector<std::byte> result(bytes_.view.size());
  const int bits = bits_of(dtype_);
  const auto copy_all = bits == 8 ? copy<1> : bits == 16 ? copy<2> : bits == 32 ? copy<4> : copy<8>;
  copy_all(bytes_.view.data(), result.data(), axes);
  return {dtype_, shape, Bytes::of(std::move(result))};
}

}  // namespace bitwright
