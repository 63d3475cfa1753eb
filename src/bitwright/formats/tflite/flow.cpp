#include "bitwright/formats/tflite/flow.h"

namespace bitwright::tflite_format {
namespace {

Flow pointwise(const NodeFlow& /*n*/) { return NodeFlow::moved(); }
Flow spatial(const NodeFlow& /*n*/) { return NodeFlow::mixed(1, 3); }
Flow layer(const NodeFlow& n) { return n.layer(n.node().op == "TRANSPOSE_CONV" ? 2 : 0); }
Flow concatenation_flow(const NodeFlow& n) { return n.concat(n.node().get<int64_t>("axis")); }

/// It cuts its input into rows as long as the weight's.
Flow fully_connected_flow(const NodeFlow& n) {
  const ValueId x = n.node().input(0);
  const int64_t depth = n.size(n.node().input(1), 1);
  if (depth <= 0) return {};
  if (n.size(x, -1) == depth) return n.layer(0);
  const std::optional<Shape> from = n.shape(x);
  return from ? n.layer(0, {Flow::Reshape{*from, {element_count(*from) / depth, depth}}}) : Flow{};
}

Flow reduce(const NodeFlow& n) {
  const std::optional<Shape> axes = n.integers(1);
  return axes ? NodeFlow::moved({Flow::Mix{*axes, n.node().get<int64_t>("keep_dims") == 0}}) : Flow{};
}

Flow move_batches(const NodeFlow& n) { return NodeFlow::mixed(0, n.size(n.node().input(1), 0) + 1); }

Flow pad_flow(const NodeFlow& n) {
  const std::optional<Shape> pairs = n.integers(1);
  if (!pairs || !n.is_zero(2)) return {};
  std::vector<Flow::AddZeros> amounts;
  for (int64_t i = 0; i < std::ssize(*pairs) / 2; ++i) amounts.push_back({i, (*pairs)[2 * i], (*pairs)[2 * i + 1]});
  return NodeFlow::padded(amounts, n.node().op != "MIRROR_PAD");
}

Flow transpose_flow(const NodeFlow& n) {
  const std::optional<Shape> order = n.integers(1);
  return order ? NodeFlow::moved({Flow::Transpose{*order}}) : Flow{};
}

Flow split_flow(const NodeFlow& n) {
  const bool even = n.node().op == "SPLIT";
  const Shape axis = n.integers(even ? 0 : 2).value_or(Shape{});
  return axis.size() == 1 ? n.split(even ? 1 : 0, axis[0]) : Flow{};
}

Flow gather_flow(const NodeFlow& n) {
  return n.node().get<int64_t>("batch_dims") == 0 ? n.gather(n.node().get<int64_t>("axis")) : Flow{};
}

Flow slice_flow(const NodeFlow& n) {
  const std::optional<Shape> starts = n.integers(1);
  const std::optional<Shape> sizes = n.integers(2);
  if (!starts || !sizes || starts->size() != sizes->size()) return {};
  Flow::Route route;
  for (int64_t i = 0; i < std::ssize(*starts); ++i) {
    route.emplace_back(Flow::Slice{i, (*starts)[i], (*sizes)[i] < 0 ? INT64_MAX : (*starts)[i] + (*sizes)[i]});
  }
  return NodeFlow::moved(route);
}

Flow strided_slice_flow(const NodeFlow& n) {
  const auto mask = [&](std::string_view name) { return n.node().get<int64_t>(name); };
  const Shape starts = n.integers(1).value_or(Shape{});
  const Shape ends = n.integers(2).value_or(Shape{});
  const Shape steps = n.integers(3).value_or(Shape{});
  if (steps.empty() || steps.size() > 31 || starts.size() != steps.size() || ends.size() != steps.size()) return {};
  if (mask("ellipsis_mask") != 0 || mask("new_axis_mask") != 0 || mask("offset") != 0) return {};
  Flow::Route route;
  Flow::Mix dropped{.drop = true};
  for (int64_t i = 0; i < std::ssize(steps); ++i) {
    const auto has = [&](std::string_view name) { return ((mask(name) >> i) & 1) != 0; };
    const bool forwards = steps[i] > 0;
    Flow::Slice part{i, starts[i], ends[i], steps[i]};
    if (has("begin_mask")) part.start = forwards ? 0 : -1;
    if (has("end_mask")) part.end = forwards ? INT64_MAX : INT64_MIN;
    if (has("shrink_axis_mask")) {
      route.emplace_back(Flow::Take{i, {part.start}});
      dropped.axes.push_back(i);
    } else {
      route.emplace_back(part);
    }
  }
  route.emplace_back(dropped);
  return NodeFlow::moved(route);
}

Flow move_blocks(const NodeFlow& n) {
  const Shape x = n.shape(n.node().input(0)).value_or(Shape{});
  const auto block = n.node().get<int64_t>("block_size");
  if (x.size() != 4 || block < 1) return {};
  const Shape parts = n.node().op == "SPACE_TO_DEPTH" ? Shape{x[0], x[1] / block, block, x[2] / block, block, x[3]}
                                                      : Shape{x[0], x[1], x[2], block, block, x[3] / block / block};
  return n.shuffled(parts, {0, 1, 3, 2, 4, 5});
}

Flow softmax_flow(const NodeFlow& f) {
  return {.rivals = f.node().get<float>("beta") >= 1 ? std::max<int64_t>(f.size(f.node().input(0), -1), 0) : 0};
}

const FlowTable& flow_table() {
  static const FlowTable rows{
      {layer, {"BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"}},
      {fully_connected_flow, {"FULLY_CONNECTED"}},
      {pointwise, {"ABS", "LEAKY_RELU", "NEG", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"}},
      {&NodeFlow::sum, {"ADD", "ADD_N", "MAXIMUM", "MINIMUM", "SUB"}},
      {&NodeFlow::product, {"MUL"}},
      {&NodeFlow::scaled, {"DIV", "PRELU"}},
      {spatial, {"AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}},
      {reduce, {"MEAN", "REDUCE_MAX", "REDUCE_MIN", "SUM"}},
      {move_batches, {"BATCH_TO_SPACE_ND", "SPACE_TO_BATCH_ND"}},
      {pad_flow, {"MIRROR_PAD", "PAD", "PADV2"}},
      {&NodeFlow::reshape, {"EXPAND_DIMS", "RESHAPE", "SQUEEZE"}},
      {transpose_flow, {"TRANSPOSE"}},
      {concatenation_flow, {"CONCATENATION"}},
      {split_flow, {"SPLIT", "SPLIT_V"}},
      {slice_flow, {"SLICE"}},
      {strided_slice_flow, {"STRIDED_SLICE"}},
      {gather_flow, {"GATHER"}},
      {[](const NodeFlow&) { return Flow{.curve = Flow::Curve::Logistic}; }, {"LOGISTIC"}},
      {[](const NodeFlow&) { return Flow{.curve = Flow::Curve::HardSwish}; }, {"HARD_SWISH"}},
      {softmax_flow, {"SOFTMAX"}},
      {move_blocks, {"DEPTH_TO_SPACE", "SPACE_TO_DEPTH"}},
  };
  return rows;
}

}  // namespace

Flow flow(const Graph& graph, const Node& node, const ShapeOf& shape_of) {
  return flow_table().look_up({graph, node, shape_of});
}

}  // namespace bitwright::tflite_format
