#include "bitwright/ir/weight_matrix.h"

namespace bitwright {

WeightMatrix::WeightMatrix(const Shape& shape, const Traits& traits) : rows_(shape.at(traits.weight_order.at(0))) {
  const auto stride = [&](int axis) { return element_count({shape.begin() + axis + 1, shape.end()}); };
  row_stride_ = stride(traits.weight_order[0]);
  for (const int axis : std::span(traits.weight_order).subspan(1)) {
    const int64_t step = stride(axis);
    std::vector<int64_t> longer;
    for (const int64_t offset : offsets_) {
      for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * step);
    }
    offsets_ = std::move(longer);
  }
}

}  // namespace bitwright
