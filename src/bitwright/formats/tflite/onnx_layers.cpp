// Convolutions, pools and matrix products.
#include <flatbuffers/flexbuffers.h>

#include <algorithm>
#include <numeric>
#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/onnx_rules.h"
#include "bitwright/formats/tflite/traits.h"

namespace bitwright::tflite_format {
namespace {

bool pads_same(const Node& node) { return node.get<int64_t>("padding") == 0; }

/// A sliding window, along height and width.
struct Window {
  Ints kernel;
  Ints strides;
  Ints dilations{1, 1};

  int64_t span(int axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// What SAME adds to both ends of an axis together. The end gets the larger half.
  int64_t padding(int axis, int64_t size) const {
    return std::max<int64_t>(span(axis) - 1 - (size - 1) % strides[axis], 0);
  }
  /// Whether auto_pad means SAME. ONNX Runtime refuses it with dilation, and crops where a stride passes the window.
  bool suits_auto_pad() const { return dilations == Ints{1, 1} && kernel[0] >= strides[0] && kernel[1] >= strides[1]; }
};

Ints strides_of(const Node& node) { return {positive(node, "stride_h"), positive(node, "stride_w")}; }

/// Window::padding() of both axes, for sizes that are computed at run time.
ValueId padding_at_run_time(Context& c, const Window& window, ValueId sizes) {
  const ValueId rest = c.op("Mod", {c.op("Sub", {sizes, c.list({1})}), c.list(window.strides)});
  return c.op("Max", {c.op("Sub", {c.list({window.span(0) - 1, window.span(1) - 1}), rest}), c.list({0})});
}

/// The attributes that slide the window over the node's input; nothing if they cannot express its padding.
std::optional<Attributes> sliding(Context& c, const Node& node, const Window& window) {
  Attributes attributes{{"kernel_shape", window.kernel}, {"strides", window.strides}};
  Ints pads(4);
  for (int axis = 0; axis < 2 && pads_same(node); ++axis) {
    const int64_t size = c.size(operand(node, 0), axis + 1);
    if (size < 0 && window.strides[axis] > 1 && window.span(axis) > 1) {
      if (!window.suits_auto_pad()) return std::nullopt;
      attributes.emplace_back("auto_pad", "SAME_UPPER");
      return attributes;
    }
    const int64_t total = window.padding(axis, std::max<int64_t>(size, 1));
    pads[axis] = total / 2;
    pads[axis + 2] = total - total / 2;
  }
  attributes.emplace_back("pads", pads);
  return attributes;
}

/// Pads the height and width of an NCHW value; negative amounts crop.
ValueId bordered(Context& c, ValueId x, ValueId before, ValueId after) {
  const ValueId none = c.list({0, 0});
  return c.op("Pad", {x, c.joined({none, before, none, after})});
}

ValueId convolution(Context& c, const Node& node, const Ints& weight_order, int64_t groups) {
  const ValueId input = operand(node, 0);
  const ValueId weight = operand(node, 1);
  const Window window{{c.fixed_size(weight, 1), c.fixed_size(weight, 2)},
                      strides_of(node),
                      {positive(node, "dilation_h_factor"), positive(node, "dilation_w_factor")}};
  ValueId x = c.channels_first(input);
  std::optional<Attributes> attributes = sliding(c, node, window);
  if (!attributes) {
    const ValueId total = padding_at_run_time(c, window, c.joined({c.extent(input, 1), c.extent(input, 2)}));
    const ValueId before = c.op("Div", {total, c.list({2})});
    x = bordered(c, x, before, c.op("Sub", {total, before}));
    attributes = Attributes{{"kernel_shape", window.kernel}, {"strides", window.strides}};
  }
  attributes->emplace_back("dilations", window.dilations);
  attributes->emplace_back("group", groups);
  const ValueId y = c.op("Conv", {x, c.transposed(weight, weight_order), node.input(2)}, *attributes);
  return c.channels_last(c.activated(node, y));
}

ValueId conv_2d(Context& c, const Node& node) {
  const int64_t groups = c.size(operand(node, 0), 3) / c.fixed_size(operand(node, 1), 3);
  return convolution(c, node, {0, 3, 1, 2}, std::max<int64_t>(groups, 1));
}

ValueId depthwise_conv_2d(Context& c, const Node& node) {
  // Runtimes go by the shapes, and some files hold a wrong multiplier.
  int64_t groups = c.size(operand(node, 0), 3);
  if (groups < 0) groups = c.fixed_size(operand(node, 1), 3) / positive(node, "depth_multiplier");
  return convolution(c, node, {3, 0, 1, 2}, groups);
}

/// ConvTranspose's attributes for an output of known size; nothing if a size is open.
std::optional<Attributes> cropping(Context& c, const Node& node, const Window& window) {
  Ints pads(4);
  Ints growth(2);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t from = c.size(operand(node, 2), axis + 1);
    const ValueId shape = operand(node, 0);
    const int64_t to = c.is_constant(shape) ? c.integer(c.entry(shape, axis + 1)) : c.size(node.outputs[0], axis + 1);
    if (from <= 0 || to <= 0) return std::nullopt;
    pads[axis] = pads_same(node) ? window.padding(axis, to) / 2 : 0;
    const int64_t excess = (from - 1) * window.strides[axis] + window.kernel[axis] - pads[axis] - to;
    pads[axis + 2] = std::max<int64_t>(excess, 0);
    growth[axis] = std::max<int64_t>(-excess, 0);
    if (growth[axis] >= window.strides[axis]) return std::nullopt;
  }
  return Attributes{{"strides", window.strides}, {"pads", pads}, {"output_padding", growth}};
}

ValueId transpose_conv(Context& c, const Node& node) {
  const ValueId bias = node.input(3);
  const Window window{{c.fixed_size(operand(node, 1), 1), c.fixed_size(operand(node, 1), 2)}, strides_of(node)};
  const ValueId weight = c.transposed(operand(node, 1), {3, 0, 1, 2});
  const ValueId x = c.channels_first(operand(node, 2));
  if (const std::optional<Attributes> attributes = cropping(c, node, window)) {
    return c.channels_last(c.activated(node, c.op("ConvTranspose", {x, weight, bias}, *attributes)));
  }
  const ValueId full = c.op("ConvTranspose", {x, weight}, {{"strides", window.strides}});
  const ValueId sizes = c.joined({c.entry(operand(node, 0), 1), c.entry(operand(node, 0), 2)});
  const ValueId cut =
      pads_same(node) ? c.op("Div", {padding_at_run_time(c, window, sizes), c.list({2})}) : c.list({0, 0});
  const ValueId after = c.op("Sub", {c.op("Add", {sizes, cut}), c.op("Shape", {full}, {{"start", int64_t{2}}})});
  const ValueId y = c.channels_last(bordered(c, full, c.op("Neg", {cut}), after));
  return c.activated(node, bias == kNone ? y : c.op("Add", {y, bias}));
}

ValueId pool(Context& c, const Node& node) {
  const Window window{{positive(node, "filter_height"), positive(node, "filter_width")}, strides_of(node)};
  const std::optional<Attributes> attributes = sliding(c, node, window);
  if (!attributes) throw Refusal{"it pads an input of open size, with a stride longer than its window"};
  const bool squares = node.op == "L2_POOL_2D";
  const ValueId x = c.channels_first(operand(node, 0));
  const ValueId y =
      c.op(node.op == "MAX_POOL_2D" ? "MaxPool" : "AveragePool", {squares ? c.op("Mul", {x, x}) : x}, *attributes);
  return c.channels_last(c.activated(node, squares ? c.op("Sqrt", {y}) : y));
}

ValueId fully_connected(Context& c, const Node& node) {
  if (flag(node, "weights_format")) throw Refusal{"its weights are shuffled"};
  ValueId x = operand(node, 0);
  const ValueId weight = operand(node, 1);
  const ValueId bias = node.input(2);
  if (flag(node, "keep_num_dims") && c.value(x).rank() != 2) {
    const ValueId y = c.op("MatMul", {x, c.transposed(weight, {1, 0})});
    return c.activated(node, bias == kNone ? y : c.op("Add", {y, bias}));
  }
  if (c.value(x).rank() != 2 || c.size(x, 1) != c.size(weight, 1)) {
    x = c.op("Reshape", {x, c.joined({c.list({-1}), c.extent(weight, 1)})});
  }
  return c.activated(node, c.op("Gemm", {x, weight, bias}, {{"transB", int64_t{1}}}));
}

ValueId adjoint(Context& c, ValueId x) {
  Ints order(c.axis(x, -2));
  std::iota(order.begin(), order.end(), 0);
  order.insert(order.end(), {c.axis(x, -1), c.axis(x, -2)});
  return c.transposed(x, order);
}

ValueId product(Context& c, const Node& node, bool left, bool right) {
  const ValueId a = operand(node, 0);
  const ValueId b = operand(node, 1);
  return c.op("MatMul", {left ? adjoint(c, a) : a, right ? adjoint(c, b) : b});
}

/// TensorFlow's op, which ONE's importer keeps as a custom one.
ValueId batch_matmul_v2(Context& c, const Node& node) {
  const auto text = node.get<std::string>("custom_options");
  const std::vector<uint8_t> bytes(text.begin(), text.end());
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size())) throw Refusal{"its options are damaged"};
  const flexbuffers::Map options = flexbuffers::GetRoot(bytes).AsMap();
  const auto is_set = [&](const char* key) { return options[key].IsBool() && options[key].AsBool(); };
  return product(c, node, is_set("adj_x"), is_set("adj_y"));
}

ValueId batch_matmul(Context& c, const Node& node) {
  return product(c, node, is_adjoint(node, 0), is_adjoint(node, 1));
}

}  // namespace

int64_t positive(const Node& node, std::string_view key) {
  const auto number = node.get<int64_t>(key, 1);
  if (number < 1) throw Refusal{fmt::format("its {} is {}", key, number)};
  return number;
}

Rules layer_rules() {
  return {
      {"AVERAGE_POOL_2D", pool},
      {"BATCH_MATMUL", batch_matmul},
      {"CONV_2D", conv_2d},
      {"DEPTHWISE_CONV_2D", depthwise_conv_2d},
      {"FULLY_CONNECTED", fully_connected},
      {"L2_POOL_2D", pool},
      {"MAX_POOL_2D", pool},
      {"TRANSPOSE_CONV", transpose_conv},
      {"custom:BatchMatMulV2", batch_matmul_v2},
  };
}

}  // namespace bitwright::tflite_format
