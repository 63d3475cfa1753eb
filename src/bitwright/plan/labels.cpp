#include "bitwright/plan/labels.h"

#include <algorithm>
#include <numeric>

namespace bitwright {
namespace {

constexpr int64_t kMostLabels = 1 << 20;

int64_t count_from(const Shape& shape, int64_t axis) { return element_count({shape.begin() + axis, shape.end()}); }

/// Counted from the start; -1 if it is out of range.
int64_t position(int64_t index, int64_t size) {
  if (index < -size || index >= size) return -1;
  return index < 0 ? index + size : index;
}

Tensor taken(const Tensor& labels, int64_t axis, const Shape& indices) {
  Shape shape = labels.shape();
  const int64_t inner = count_from(shape, axis + 1);
  const int64_t block = shape[axis] * inner;
  shape[axis] = std::ssize(indices);
  if (indices.empty() || element_count(shape) > kMostLabels) return {};
  const std::span<const int32_t> from = labels.values<int32_t>();
  std::vector<int32_t> to;
  for (int64_t start = 0; start < labels.size(); start += block) {
    for (const int64_t index : indices) {
      const auto run = from.subspan(start + index * inner, inner);
      to.insert(to.end(), run.begin(), run.end());
    }
  }
  return {shape, std::move(to)};
}

bool varies(const Tensor& labels, int axis) {
  const int64_t inner = count_from(labels.shape(), axis + 1);
  const int64_t block = labels.shape()[axis] * inner;
  const std::span<const int32_t> all = labels.values<int32_t>();
  for (int64_t start = 0; start < labels.size(); start += block) {
    if (!std::ranges::equal(all.subspan(start, block - inner), all.subspan(start + inner, block - inner))) return true;
  }
  return false;
}

/// Takes compacted labels through one step.
struct Stepper {
  const Tensor& labels;
  LabelSets& sets;

  Tensor operator()(const Flow::Mix& mix) const {
    Shape shape = labels.shape();
    for (const int64_t given : mix.axes) {
      const int64_t axis = position(given, labels.rank());
      if (axis < 0 || shape[axis] > 1) return {};
      if (mix.drop) shape[axis] = 0;
    }
    std::erase(shape, 0);
    return labels.reshaped(shape);
  }

  /// Both shapes fall into runs of axes with equal products. Only the runs in which labels vary are written out.
  Tensor operator()(const Flow::Reshape& step) const {
    const int64_t count = element_count(step.from);
    if (std::ssize(step.from) != labels.rank() || count == 0 || count != element_count(step.to)) return {};
    Shape from(step.from.size(), 1);
    Shape to(step.to.size(), 1);
    for (size_t i = 0, j = 0; i < from.size();) {
      const size_t first_i = i;
      const size_t first_j = j;
      int64_t read = step.from[i++];
      for (int64_t written = 1; written != read;) {
        if (written < read) {
          written *= step.to[j++];
        } else {
          read *= step.from[i++];
        }
      }
      if (count_from(labels.shape(), first_i) == count_from(labels.shape(), i)) continue;
      std::copy(step.from.begin() + first_i, step.from.begin() + i, from.begin() + first_i);
      std::copy(step.to.begin() + first_j, step.to.begin() + j, to.begin() + first_j);
    }
    const Tensor spread = broadcast(labels, from);
    return spread ? spread.reshaped(to) : Tensor{};
  }

  Tensor operator()(const Flow::Transpose& step) const {
    std::vector<int> order;
    for (const int64_t axis : step.order) order.push_back(static_cast<int>(position(axis, labels.rank())));
    std::vector<int> axes(labels.rank());
    std::iota(axes.begin(), axes.end(), 0);
    return std::ranges::is_permutation(order, axes) ? labels.transposed(order) : Tensor{};
  }

  Tensor select(const Flow::Take& step, int64_t axis, int64_t size) const {
    Shape indices;
    for (const int64_t index : step.indices) indices.push_back(position(index, size));
    return std::ranges::count(indices, -1) == 0 ? taken(labels, axis, indices) : Tensor{};
  }

  Tensor select(const Flow::Slice& slice, int64_t axis, int64_t size) const {
    if (slice.step == 0) return {};
    const int64_t step = std::clamp(slice.step, -size, size);
    const int64_t low = step > 0 ? 0 : -1;
    const auto bound = [&](int64_t index) { return std::clamp(index < 0 ? index + size : index, low, size + low); };
    const int64_t end = bound(slice.end);
    Shape indices;
    for (int64_t i = bound(slice.start); step > 0 ? i < end : i > end; i += step) indices.push_back(i);
    return taken(labels, axis, indices);
  }

  Tensor select(const Flow::AddZeros& step, int64_t axis, int64_t size) const {
    if (std::max(step.before, step.after) > kMostLabels) return {};
    const auto zeros = [&](int64_t count) { return sets.fresh(labels.rank(), static_cast<int>(axis), count); };
    const std::vector parts{zeros(step.before), labels, zeros(step.after)};
    return concatenated(parts, axis, {step.before, size, step.after});
  }

  /// The steps along a single axis change nothing unless the labels vary on it.
  template <class Step>
  Tensor operator()(const Step& step) const {
    const int64_t axis = position(step.axis, labels.rank());
    if (axis < 0) return {};
    const int64_t size = labels.shape()[axis];
    return size == 1 ? labels : select(step, axis, size);
  }
};

}  // namespace

Tensor LabelSets::fresh(int rank, int axis, int64_t count) {
  std::vector<int32_t> labels(count);
  std::iota(labels.begin(), labels.end(), static_cast<int32_t>(parents_.size()) - 1);
  for (const int32_t label : labels) parents_.push_back(label + 1);
  Shape shape(rank, 1);
  shape[axis] = count;
  return {shape, std::move(labels)};
}

int32_t LabelSets::root(int32_t entry) {
  while (parents_[entry] != entry) entry = parents_[entry] = parents_[parents_[entry]];
  return entry;
}

void LabelSets::join(int32_t a, int32_t b) {
  const int32_t first = root(a + 1);
  const int32_t second = root(b + 1);
  parents_[std::max(first, second)] = std::min(first, second);
}

void LabelSets::freeze(const Tensor& labels) {
  if (!labels) return;
  for (const int32_t label : labels.values<int32_t>()) join(label, kNone);
}

std::vector<int32_t> LabelSets::numbered() {
  std::vector<int32_t> numbers(parents_.size() - 1, kNone);
  int32_t next = 0;
  for (int32_t label = 0; label < std::ssize(numbers); ++label) {
    const int32_t first = root(label + 1) - 1;
    if (first != kNone) numbers[label] = first == label ? next++ : numbers[first];
  }
  return numbers;
}

Tensor with_rank(const Tensor& labels, int rank) {
  if (!labels || labels.rank() > rank) return {};
  Shape shape = labels.shape();
  shape.insert(shape.begin(), rank - labels.rank(), 1);
  return labels.reshaped(shape);
}

Shape common_shape(std::span<const Tensor> parts) {
  Shape shape(parts[0].rank(), 1);
  for (const Tensor& part : parts) {
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = std::max(shape[axis], part.shape()[axis]);
  }
  return shape;
}

Tensor broadcast(const Tensor& labels, const Shape& shape) {
  if (!labels || labels.rank() != std::ssize(shape)) return {};
  Tensor result = labels;
  for (int axis = labels.rank() - 1; axis >= 0 && result; --axis) {
    if (labels.shape()[axis] == shape[axis]) continue;
    if (labels.shape()[axis] != 1 || shape[axis] > kMostLabels) return {};
    result = taken(result, axis, Shape(shape[axis], 0));
  }
  return result;
}

Tensor compacted(Tensor labels) {
  for (int axis = 0; axis < labels.rank(); ++axis) {
    if (labels.shape()[axis] > 1 && !varies(labels, axis)) labels = taken(labels, axis, {0});
  }
  return labels;
}

Tensor concatenated(std::span<const Tensor> parts, int64_t axis, const Shape& sizes) {
  Shape shape = common_shape(parts);
  shape[axis] = std::reduce(sizes.begin(), sizes.end());
  if (element_count(shape) > kMostLabels) return {};
  const int64_t inner = count_from(shape, axis + 1);
  const int64_t block = shape[axis] * inner;
  std::vector<int32_t> all(element_count(shape));
  int64_t offset = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (sizes[i] == 0) continue;
    Shape own = shape;
    own[axis] = sizes[i];
    const Tensor part = broadcast(parts[i], own);
    if (!part) return {};
    const int64_t run = sizes[i] * inner;
    for (int64_t outer = 0; outer < part.size() / run; ++outer) {
      std::ranges::copy(part.values<int32_t>().subspan(outer * run, run), all.begin() + outer * block + offset);
    }
    offset += run;
  }
  return compacted({shape, std::move(all)});
}

Tensor routed(Tensor labels, const Flow::Route& route, LabelSets& sets) {
  for (const Flow::Step& step : route) {
    if (labels) labels = compacted(std::visit(Stepper{labels, sets}, step));
  }
  return labels;
}

std::optional<std::vector<int32_t>> labels_along(const Tensor& labels, int axis, int64_t size) {
  if (!labels) return std::vector<int32_t>(size, kNone);
  if (labels.size() == 1) return std::vector<int32_t>(size, labels.values<int32_t>()[0]);
  const int64_t own = position(axis, labels.rank());
  if (own < 0 || labels.shape()[own] != size || labels.size() != size) return std::nullopt;
  return labels.to_vector<int32_t>();
}

}  // namespace bitwright
