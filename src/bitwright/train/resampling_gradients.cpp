// AveragePool and Resize. Both are linear, so their gradients are their transposes, and read no activation.
#include <algorithm>
#include <numeric>

#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

/// Whether the known sizes show that every element lies in exactly one window.
bool windows_tile(const Backward& n, const Shape& kernel, const Shape& strides) {
  const auto is_other_than = [](int64_t usual) { return [usual](int64_t value) { return value != usual; }; };
  if (n.x().rank() < 0 || n.y().rank() < 0 || std::ranges::any_of(n.node.get<Shape>("pads"), is_other_than(0)) ||
      std::ranges::any_of(n.node.get<Shape>("dilations"), is_other_than(1))) {
    return false;
  }
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t windows = n.y().value().shape->at(i + 2).size;
    const bool abut = windows == 1 || (windows > 1 && strides.at(i) == kernel[i]);
    if (!abut || windows * kernel[i] != n.x().value().shape->at(i + 2).size) return false;
  }
  return true;
}

/// How far the first window starts before the input, by spatial axis, if all windows span `excess` more than it.
Term leading_pads(const Backward& n, size_t axes, Term excess) {
  const auto automatic = n.node.get<std::string>("auto_pad");
  if (!automatic.starts_with("SAME")) {
    Shape pads = n.node.get<Shape>("pads");
    pads.resize(axes);
    return excess.integers(pads);
  }
  return (excess + excess.integers({automatic == "SAME_LOWER" ? 1 : 0})) / excess.integers({2});
}

Gradients average_pool(const Backward& n) {
  const auto kernel = n.node.get<Shape>("kernel_shape");
  const Shape ones(kernel.size(), 1);
  const Shape strides = n.node.get("strides", ones);
  const Term dy = n.dy();
  if (windows_tile(n, kernel, strides)) {
    const Term share = dy / static_cast<float>(element_count(kernel));
    const Attributes repeat{{"coordinate_transformation_mode", std::string("asymmetric")},
                            {"nearest_mode", std::string("floor")}};
    return {op("Resize", {share, {}, {}, shape_of(n.x())}, repeat)};
  }

  // Each plane is an image of one channel, on which a transposed convolution with ones spreads every window's share.
  const Shape dilations = n.node.get("dilations", ones);
  const Attributes steps{{"strides", strides}, {"dilations", dilations}};
  const Term one = dy.integers({1});
  const Term window = filled(concat({one, one, dy.integers(kernel)}), 1);
  const Term sizes = sizes_between(n.x(), 2);
  const Term windows = sizes_between(n.y(), 2);
  const Term span = (windows - one) * dy.integers(strides) + (dy.integers(kernel) - one) * dy.integers(dilations) + one;
  const Term before = leading_pads(n, kernel.size(), span - sizes);
  const Term pads = concat({dy.integers({0, 0}), before, dy.integers({0, 0}), span - sizes - before});

  // Whatever a window divides by, pooling ones gives the number of its real elements over that.
  const Term plane = filled(concat({one, one, sizes}), 1);
  const Term real = op("Conv", {op("Pad", {plane, pads}), window}, steps);
  const Term share = dy * (same_op(n, {plane}) / op("Max", {real, dy.scalar(1)}));
  const Term planes = op("Reshape", {share, concat({dy.integers({-1, 1}), windows})});
  return {reshape_like(op("Pad", {op("ConvTranspose", {planes, window}, steps), -pads}), n.x())};
}

/// The most elements in the matrix of one resized axis: 256 MB.
constexpr int64_t kMaxResizeMatrix = int64_t{1} << 26;

bool has_scales(const Backward& n) { return !n.x(3) || n.x(3).value().static_shape() == Shape{0}; }
bool crops(const Backward& n) {
  return n.node.get<std::string>("coordinate_transformation_mode") == "tf_crop_and_resize";
}

/// The axes that a Resize's lists go by, counted from the front.
Shape listed_axes(const Backward& n) {
  int64_t rank = std::max(n.x().rank(), n.y().rank());
  Shape axes = n.node.get<Shape>("axes");
  const std::optional<Shape> listed = n.x(has_scales(n) ? 2 : 3).value().static_shape();
  if (axes.empty() && listed) rank = element_count(*listed);
  if (rank < 0 && (axes.empty() || std::ranges::min(axes) < 0)) throw NoRule{"of unknown rank"};
  if (axes.empty()) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  return axes;
}

Dim dim_of(Term x, int64_t axis) { return x.rank() < 0 ? Dim{} : x.value().shape->at(axis); }

/// [old size, new size]: what each element along `axis` adds to each resized one. It is the identity matrix with its
/// rows resized as the node does it. `place` is the axis's among the `count` listed ones.
Term resize_matrix(const Backward& n, int64_t axis, int64_t place, int64_t count) {
  if (dim_of(n.x(), axis).size * dim_of(n.y(), axis).size > kMaxResizeMatrix) {
    throw NoRule{"along an axis whose old and new sizes multiply to more than 2^26"};
  }
  Node rows = n.node;
  rows.erase("extrapolation_value");
  rows.set("axes", Shape{1});
  const Term size = size_along(n.x(), axis);
  const Term identity = op("EyeLike", {filled(concat({size, size}), 0)});
  const Term region = crops(n) ? op("Gather", {n.x(1), size.integers({place, place + count})}) : Term{};
  if (!has_scales(n)) return op("Resize", {identity, region, {}, size_along(n.y(), axis)}, rows.attributes);
  return op("Resize", {identity, region, op("Gather", {n.x(2), size.integers({place})})}, rows.attributes);
}

Gradients resize(const Backward& n) {
  if (!has_scales(n) && n.node.get<std::string>("keep_aspect_ratio_policy", "stretch") != "stretch") {
    throw NoRule{"that keeps the aspect ratio"};
  }
  const Shape axes = listed_axes(n);
  const auto scales = has_scales(n) ? known_numbers(n.x(2)) : std::nullopt;
  Term gradient = n.dy();
  for (int64_t place = 0; place < std::ssize(axes); ++place) {
    const int64_t axis = axes[place];
    const bool stays = scales ? scales->at(place) == 1 : is_same_size(dim_of(n.x(), axis), dim_of(n.y(), axis));
    if (stays && !crops(n)) continue;
    const Term matrix = resize_matrix(n, axis, place, std::ssize(axes));
    if (axis == n.x().rank() - 1) {
      gradient = op("MatMul", {gradient, transpose(matrix, {1, 0})});
      continue;
    }
    Shape columns(axis + 1, 0);
    columns.push_back(-1);
    const Term shape =
        concat({sizes_between(gradient, 0, axis), size_along(n.x(), axis), sizes_between(gradient, axis + 1)});
    gradient = op("Reshape", {op("MatMul", {matrix, reshape(gradient, columns)}), shape});
  }
  return {gradient};
}

}  // namespace

Rules resampling_rules() { return {{"AveragePool", average_pool}, {"Resize", resize}}; }

}  // namespace bitwright::training
