#include "bitwright/formats/onnx/flow.h"

#include <numeric>

namespace bitwright::onnx_format {
namespace {

Shape first_axes(size_t count) {
  Shape axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// An optional input of integers.
std::optional<Shape> integers_or(const NodeFlow& n, int slot, const Shape& otherwise) {
  return n.node().input(slot) == kNone ? otherwise : n.integers(slot);
}

Flow pointwise(const NodeFlow& /*n*/) { return NodeFlow::moved(); }
Flow layer(const NodeFlow& n) { return n.layer(0); }
Flow pool(const NodeFlow& n) { return NodeFlow::mixed(2, n.rank(n.node().input(0))); }
Flow concat(const NodeFlow& n) { return n.concat(n.node().get<int64_t>("axis")); }
Flow split(const NodeFlow& n) { return n.split(0, n.node().get<int64_t>("axis")); }
Flow gather(const NodeFlow& n) { return n.gather(n.node().get<int64_t>("axis")); }

Flow clip(const NodeFlow& n) {
  const auto known = [&](int slot) { return n.node().input(slot) == kNone || n.constant(slot) != nullptr; };
  return known(1) && known(2) ? NodeFlow::moved() : Flow{};
}

Flow reduce(const NodeFlow& n) {
  const Shape axes = n.integers(1).value_or(n.node().get<Shape>("axes"));
  return axes.empty() ? Flow{} : NodeFlow::moved({Flow::Mix{axes, n.node().get<int64_t>("keepdims", 1) == 0}});
}

Flow resize(const NodeFlow& n) {
  const Node& node = n.node();
  const int rank = n.rank(node.input(0));
  if (rank < 0 || node.get<std::string>("coordinate_transformation_mode") == "tf_crop_and_resize") return {};
  const Shape axes = node.get("axes", first_axes(rank));
  const std::vector<float> scales = n.constant(2) != nullptr ? n.constant(2)->to_vector<float>() : std::vector<float>{};
  const auto keeps = [&](size_t i) {
    if (scales.size() == axes.size()) return scales[i] == 1;
    const int64_t size = n.size(node.input(0), axes[i]);
    return size > 0 && size == n.size(node.outputs[0], axes[i]);
  };
  Flow::Mix mix;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!keeps(i)) mix.axes.push_back(axes[i]);
  }
  return NodeFlow::moved({mix});
}

Flow pad(const NodeFlow& n) {
  const bool fills = n.node().get<std::string>("mode", "constant") == "constant";
  const std::optional<Shape> pads = n.integers(1);
  if (!pads || (fills && !n.is_zero(2))) return {};
  const size_t count = pads->size() / 2;
  const std::optional<Shape> axes = integers_or(n, 3, first_axes(count));
  if (!axes || axes->size() != count) return {};
  std::vector<Flow::AddZeros> amounts;
  for (size_t i = 0; i < count; ++i) amounts.push_back({(*axes)[i], (*pads)[i], (*pads)[count + i]});
  return NodeFlow::padded(amounts, fills);
}

Flow transpose(const NodeFlow& n) {
  if (const auto* order = n.node().find<Shape>("perm")) return NodeFlow::moved({Flow::Transpose{*order}});
  const Shape axes = first_axes(std::max(n.rank(n.node().input(0)), 0));
  return NodeFlow::moved({Flow::Transpose{{axes.rbegin(), axes.rend()}}});
}

Flow slice(const NodeFlow& n) {
  const std::optional<Shape> starts = n.integers(1);
  const std::optional<Shape> ends = n.integers(2);
  const std::optional<Shape> axes = starts ? integers_or(n, 3, first_axes(starts->size())) : n.integers(3);
  if (!axes) return {};
  const std::optional<Shape> steps = integers_or(n, 4, Shape(axes->size(), 1));
  const auto fits = [&](const std::optional<Shape>& list) { return list && list->size() == axes->size(); };
  if (!fits(starts) || !fits(ends) || !fits(steps)) return NodeFlow::moved({Flow::Mix{*axes}});
  Flow::Route route;
  for (size_t i = 0; i < axes->size(); ++i) {
    route.emplace_back(Flow::Slice{(*axes)[i], (*starts)[i], (*ends)[i], (*steps)[i]});
  }
  return NodeFlow::moved(route);
}

Flow move_blocks(const NodeFlow& n) {
  const Shape x = n.shape(n.node().input(0)).value_or(Shape{});
  const auto block = n.node().get<int64_t>("blocksize");
  if (x.size() != 4 || block < 1) return {};
  if (n.node().op == "SpaceToDepth") {
    return n.shuffled({x[0], x[1], x[2] / block, block, x[3] / block, block}, {0, 3, 5, 1, 2, 4});
  }
  const int64_t depth = x[1] / block / block;
  if (n.node().get<std::string>("mode") == "CRD") {
    return n.shuffled({x[0], depth, block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3});
  }
  return n.shuffled({x[0], block, block, depth, x[2], x[3]}, {0, 3, 4, 1, 5, 2});
}

Flow softmax(const NodeFlow& f) {
  return {.rivals = std::max<int64_t>(f.size(f.node().input(0), f.node().get<int64_t>("axis", -1)), 0)};
}

const FlowTable& flow_table() {
  static const FlowTable rows{
      {[](const NodeFlow&) { return Flow{.curve = Flow::Curve::Logistic}; }, {"Sigmoid"}},
      {[](const NodeFlow&) { return Flow{.curve = Flow::Curve::HardSwish}; }, {"HardSwish"}},
      {softmax, {"Softmax"}},
      {layer, {"Conv", "ConvTranspose", "Gemm", "MatMul"}},
      {pointwise, {"Abs", "Dropout", "Identity", "LeakyRelu", "Neg", "Relu"}},
      {clip, {"Clip"}},
      {&NodeFlow::sum, {"Add", "Max", "Mean", "Min", "Sub", "Sum"}},
      {&NodeFlow::product, {"Mul"}},
      {&NodeFlow::scaled, {"Div", "PRelu"}},
      {pool, {"AveragePool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "LpPool", "MaxPool"}},
      {reduce, {"ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"}},
      {resize, {"Resize"}},
      {pad, {"Pad"}},
      {&NodeFlow::reshape, {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}},
      {transpose, {"Transpose"}},
      {concat, {"Concat"}},
      {split, {"Split"}},
      {slice, {"Slice"}},
      {gather, {"Gather"}},
      {move_blocks, {"DepthToSpace", "SpaceToDepth"}},
  };
  return rows;
}

}  // namespace

Flow flow(const Graph& graph, const Node& node, const ShapeOf& shape_of) {
  return flow_table().look_up({graph, node, shape_of});
}

}  // namespace bitwright::onnx_format
