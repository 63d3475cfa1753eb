// Resizes, and moves between space, depth and batch.
#include <algorithm>
#include <cmath>
#include "bitwright/formats/tflite/onnx_rules.h"

namespace bitwright::tflite_format {
namespace {

ValueId resized(Context& c, const Node& node, Attributes attributes) {
  const ValueId x = operand(node, 0);
  const char* coordinates = flag(node, "half_pixel_centers") ? "half_pixel" : "asymmetric";
  attributes.emplace_back("coordinate_transformation_mode",
                          flag(node, "align_corners") ? "align_corners" : coordinates);
  const ValueId sizes = c.joined({c.extent(x, 0), c.extent(x, 3), c.int64(operand(node, 1))});
  return c.channels_last(c.op("Resize", {c.channels_first(x), kNone, kNone, sizes}, attributes));
}

ValueId resize_bilinear(Context& c, const Node& node) { return resized(c, node, {{"mode", "linear"}}); }

/// The source of each of `to` positions, in LiteRT's float32 arithmetic.
Ints nearest_indices(const Node& node, int64_t from, int64_t to) {
  const bool corners = flag(node, "align_corners");
  const int64_t inset = corners && to > 1 ? 1 : 0;
  const float scale = static_cast<float>(from - inset) / static_cast<float>(to - inset);
  const float offset = flag(node, "half_pixel_centers") ? 0.5F : 0.0F;
  Ints indices;
  for (int64_t i = 0; i < to; ++i) {
    const float position = (static_cast<float>(i) + offset) * scale;
    indices.push_back(std::min(static_cast<int64_t>(corners ? std::round(position) : position), from - 1));
  }
  return indices;
}

/// Resize may break a tie between two neighbours the other way, so it serves only where there is none, or no choice.
ValueId resize_nearest(Context& c, const Node& node) {
  constexpr int64_t kMostIndices = 1 << 16;
  const ValueId x = operand(node, 0);
  const Ints from{c.size(x, 1), c.size(x, 2)};
  const Ints to = c.is_constant(operand(node, 1)) ? c.integers(operand(node, 1)) : Ints{};
  const bool corners = flag(node, "align_corners");
  const bool known = to.size() == 2 && std::min(from[0], from[1]) > 0 && std::max(to[0], to[1]) <= kMostIndices;
  if (known && (corners || to[0] % from[0] != 0 || to[1] % from[1] != 0)) {
    const ValueId rows = c.op("Gather", {x, c.list(nearest_indices(node, from[0], to[0]))}, {{"axis", int64_t{1}}});
    return c.op("Gather", {rows, c.list(nearest_indices(node, from[1], to[1]))}, {{"axis", int64_t{2}}});
  }
  const bool rounds = corners || flag(node, "half_pixel_centers");
  return resized(c, node, {{"mode", "nearest"}, {"nearest_mode", rounds ? "round_prefer_ceil" : "floor"}});
}

Rule depth_move(const char* op) {
  return [op](Context& c, const Node& node) {
    return c.channels_last(
        c.op(op, {c.channels_first(operand(node, 0))}, {{"blocksize", positive(node, "block_size")}}));
  };
}

/// The block's sizes, for the axes between the first and the last.
Ints block_of(Context& c, const Node& node) {
  Ints block = c.integers(operand(node, 1));
  if (std::ssize(block) != c.rank(operand(node, 0)) - 2) throw Refusal{"its block does not cover every spatial axis"};
  return block;
}

/// [N, H, W, C] to [N, H/a, a, W/b, b, C] to [a, b, N, H/a, W/b, C] to [abN, H/a, W/b, C].
ValueId space_to_batch(Context& c, const Node& node) {
  const Ints block = block_of(c, node);
  const ValueId input = operand(node, 0);
  const ValueId none = c.constant(Tensor::zeros(DType::Int64, {1, 2}));
  const ValueId x = padded(c, input, c.op("Concat", {none, c.int64(operand(node, 2)), none}, {{"axis", int64_t{0}}}));
  Values apart{c.extent(input, 0)};
  Values together{c.list({-1})};
  Ints order;
  Ints rest{0};
  for (int64_t i = 0; i < std::ssize(block); ++i) {
    together.push_back(c.op("Div", {c.extent(x, i + 1), c.list({block[i]})}));
    apart.insert(apart.end(), {together.back(), c.list({block[i]})});
    rest.push_back(2 * i + 1);
    order.push_back(2 * i + 2);
  }
  apart.push_back(c.extent(input, -1));
  together.push_back(apart.back());
  order.insert(order.end(), rest.begin(), rest.end());
  order.push_back(std::ssize(order));
  return c.op("Reshape", {c.transposed(c.op("Reshape", {x, c.joined(apart)}), order), c.joined(together)});
}

/// The reverse of space_to_batch().
ValueId batch_to_space(Context& c, const Node& node) {
  const Ints block = block_of(c, node);
  const ValueId x = operand(node, 0);
  const int64_t count = std::ssize(block);
  Values apart{c.list(block), c.list({-1})};
  Values together{c.list({-1})};
  Ints order{count};
  for (int64_t i = 0; i < count; ++i) {
    apart.push_back(c.extent(x, i + 1));
    together.push_back(c.op("Mul", {apart.back(), c.list({block[i]})}));
    order.insert(order.end(), {count + 1 + i, i});
  }
  apart.push_back(c.extent(x, -1));
  together.push_back(apart.back());
  order.push_back(std::ssize(order));
  const ValueId y = c.op("Reshape", {c.transposed(c.op("Reshape", {x, c.joined(apart)}), order), c.joined(together)});

  const ValueId crops = c.reshaped(c.transposed(c.int64(operand(node, 2)), {1, 0}), {-1});
  Values starts{c.list({0})};
  Values ends{c.list({INT64_MAX})};
  for (int64_t i = 0; i < count; ++i) {
    starts.push_back(c.entry(crops, i));
    ends.push_back(c.op("Sub", {together[i + 1], c.entry(crops, count + i)}));
  }
  return c.op("Slice", {y, c.joined(starts), c.joined(ends)});
}

}  // namespace

Rules spatial_rules() {
  return {
      {"BATCH_TO_SPACE_ND", batch_to_space}, {"DEPTH_TO_SPACE", depth_move("DepthToSpace")},
      {"RESIZE_BILINEAR", resize_bilinear},  {"RESIZE_NEAREST_NEIGHBOR", resize_nearest},
      {"SPACE_TO_BATCH_ND", space_to_batch}, {"SPACE_TO_DEPTH", depth_move("SpaceToDepth")},
  };
}

}  // namespace bitwright::tflite_format
