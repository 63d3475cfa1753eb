// A sparse tensor is a tree with a level for each axis, in traversal order, and then one for each axis inside a block.
// A dense level has every index. A compressed one lists the indices of each parent, as CSR does for a row.
#include "bitwright/formats/tflite/sparse.h"

#include <algorithm>
#include <cstring>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/tensors.h"

namespace bitwright::tflite_format {
namespace {

constexpr size_t kMaxDenseBytes = 4'000'000'000;

struct Level {
  int64_t size = 0;
  int64_t stride = 0;  ///< In the dense tensor.
  bool compressed = false;
  Integers segments;
  Integers indices;
};

void require(bool sound) {
  if (!sound) throw error("its sparse layout is damaged");
}

Integers index_list(const Record& list) {
  if (list.table != "Uint8Vector") return list.get<Integers>("values");
  Integers numbers;
  for (const std::byte byte : list.get<Bytes>("values").view) numbers.push_back(std::to_integer<int64_t>(byte));
  return numbers;
}

std::vector<Level> levels_of(const Record& sparsity, const Shape& shape) {
  const auto& order = sparsity.get<Integers>("traversal_order");
  const auto& block_map = sparsity.get<Integers>("block_map");
  const auto& metadata = sparsity.get<Records>("dim_metadata");
  const size_t count = shape.size() + block_map.size();
  require(block_map.size() <= shape.size() && order.size() == count && metadata.size() == count);

  std::vector<Level> axes(count);
  std::vector<const Record*> described(count);
  for (size_t level = 0; level < count; ++level) {
    require(static_cast<size_t>(order[level]) < count && described[order[level]] == nullptr);
    described[order[level]] = &metadata[level];
  }
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) axes[axis] = {shape[axis], stride};
  for (size_t block = 0; block < block_map.size(); ++block) {
    require(static_cast<size_t>(block_map[block]) < shape.size());
    Level& outer = axes[block_map[block]];
    const int64_t size = described[shape.size() + block]->integer("dense_size");
    require(size > 0 && outer.size % size == 0);
    axes[shape.size() + block] = {size, outer.stride};
    outer = {outer.size / size, outer.stride * size};
  }

  std::vector<Level> levels;
  for (const int64_t axis : order) {
    Level& level = levels.emplace_back(axes[axis]);
    level.compressed = described[axis]->has("format");
    level.segments = index_list(described[axis]->child("array_segments"));
    level.indices = index_list(described[axis]->child("array_indices"));
    require(std::ranges::is_sorted(level.segments));
  }
  return levels;
}

/// Calls `leaf` with the dense position of each stored element under entry `parent` of the level before.
template <class Leaf>
void walk(std::span<const Level> levels, int64_t parent, int64_t position, Leaf& leaf) {
  if (levels.empty()) return leaf(position);
  const Level& level = levels.front();
  if (!level.compressed) {
    for (int64_t index = 0; index < level.size; ++index) {
      walk(levels.subspan(1), parent * level.size + index, position + index * level.stride, leaf);
    }
    return;
  }
  require(parent + 1 < std::ssize(level.segments));
  int64_t entry = level.segments[parent];
  require(entry >= 0 && level.segments[parent + 1] <= std::ssize(level.indices));
  for (; entry < level.segments[parent + 1]; ++entry) {
    const int64_t index = level.indices[entry];
    require(index >= 0 && index < level.size);
    walk(levels.subspan(1), entry, position + index * level.stride, leaf);
  }
}

Tensor dense_data(const Value& value, const Record& sparsity, size_t& budget) {
  const size_t width = value.dtype == DType::Unknown ? 0 : bits_of(value.dtype) / 8;
  if (width == 0) throw error("sparse tensors of its type are not supported");
  const Shape shape = sizes_of(value.shape.value_or(Dims{}));
  const size_t size = byte_count(value.dtype, shape);
  if (size > budget) throw error("the sparse tensors would grow past the limit of {}", size_text(kMaxDenseBytes));
  budget -= size;
  if (size == 0) return Tensor::zeros(value.dtype, shape);

  const std::vector<Level> levels = levels_of(sparsity, shape);
  std::span<const std::byte> stored = value.data.bytes().view;
  std::vector<std::byte> dense(size);
  auto copy_next = [&](int64_t position) {
    require(stored.size() >= width);
    std::memcpy(dense.data() + position * width, stored.data(), width);
    stored = stored.subspan(width);
  };
  walk(levels, 0, 0, copy_next);
  require(stored.empty());
  return {value.dtype, shape, Bytes::of(std::move(dense))};
}

}  // namespace

Graph densified(Graph graph) {
  size_t budget = kMaxDenseBytes;
  for (Value& value : graph.values) {
    if (!is_packed(value)) continue;
    const Record tensor = unpack(value.extra);
    if (!tensor.has("sparsity")) continue;
    try {
      value.set_data(dense_data(value, tensor.child("sparsity"), budget));
    } catch (const Error& cause) {
      throw error("tensor '{}': {}", value.name, cause.what());
    }
  }
  for (Node& node : graph.nodes) {
    const Tensor* source = graph.constant(node.input(0));
    if (!node.is("DENSIFY") || source == nullptr || node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
    Value& dense = graph.values[node.outputs[0]];
    dense.set_data(*source);
    if (!dense.encoding) dense.encoding = graph.values[node.inputs[0]].encoding;
    node.remove();
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op.empty(); });
  return graph;
}

}  // namespace bitwright::tflite_format
