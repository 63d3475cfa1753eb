// Tensors of int32 labels, which stand for larger tensors by broadcasting, and the sets into which labels are joined.
// A function that returns no tensor could not follow the labels, or would have made too many.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "bitwright/ir/flow.h"

namespace bitwright {

/// Joining a label with kNone freezes its set.
class LabelSets {
 public:
  /// `count` new labels along one axis.
  Tensor fresh(int rank, int axis, int64_t count);
  void join(int32_t a, int32_t b);
  void freeze(const Tensor& labels);
  /// The number of each label's set, from 0 in order of appearance; kNone for the frozen ones.
  std::vector<int32_t> numbered();

 private:
  int32_t root(int32_t entry);

  std::vector<int32_t> parents_{0};  ///< Entry i + 1 is label i. A set's root is its first entry.
};

/// With leading axes of size 1 added.
Tensor with_rank(const Tensor& labels, int rank);
/// The smallest shape that all broadcast to. They have one rank.
Shape common_shape(std::span<const Tensor> parts);
Tensor broadcast(const Tensor& labels, const Shape& shape);
/// With size 1 along each axis on which the labels do not vary.
Tensor compacted(Tensor labels);
/// Part i counts for `sizes[i]` along the axis.
Tensor concatenated(std::span<const Tensor> parts, int64_t axis, const Shape& sizes);
/// The labels after the route's steps. Zeros that are added along an axis on which they vary get new ones.
Tensor routed(Tensor labels, const Flow::Route& route, LabelSets& sets);
/// The label at each of `size` indices; nothing if they also vary along another axis.
std::optional<std::vector<int32_t>> labels_along(const Tensor& labels, int axis, int64_t size);

}  // namespace bitwright
