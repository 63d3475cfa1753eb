#include "bitwright/formats/onnx/lift_roundings.h"

#include <numeric>

#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

const Node* producer_of(const Graph& graph, const Uses& uses, ValueId id) {
  return id != kNone && uses.producer(id) != kNone ? &graph.nodes[uses.producer(id)] : nullptr;
}

void lift_pair(Learned& learned, const Uses& uses, Node& dequantize) {
  const Graph& graph = learned.graph;
  ValueId from = dequantize.inputs[0];
  const std::optional<Encoding> encoding = encoding_of(graph, dequantize, from);
  if (!encoding || encoding->scheme.granularity.blockwise() || graph.float_constant(dequantize.input(1)) == nullptr) {
    return;
  }
  Range codes = Range::unbounded();
  const Node* source = producer_of(graph, uses, from);
  for (; source != nullptr && source->is("Clip"); source = producer_of(graph, uses, from)) {
    const Traits clip = traits(graph, *source);
    codes = codes.intersection(clip.clamp);
    from = source->input(0);
    if (clip.kind != OpKind::Clamp || codes.empty()) return;
  }
  if (graph.constant(from) == nullptr) {
    if (source == nullptr || !is_linear(*source, "QuantizeLinear")) return;
    const std::optional<Encoding> written = encoding_of(graph, *source, from);
    from = source->inputs[0];
    if (!written || !written->same_meaning(*encoding) || graph.values[from].dtype != DType::Float32) return;
  }
  learned.take(dequantize, from, *encoding, codes);
}

void lift_layout(Learned& learned, const Uses& uses, Node& node) {
  Graph& graph = learned.graph;
  const ValueId from = node.inputs[0];
  Value& to = graph.values[node.outputs[0]];
  const Tensor data = graph.values[from].data;
  Encoding grid = learned.grids.at(from);
  Granularity& granularity = grid.scheme.granularity;
  if (node.is("Transpose")) {
    Shape axes(data.rank());
    std::iota(axes.begin(), axes.end(), 0);
    const Shape order = node.get("perm", Shape(axes.rbegin(), axes.rend()));
    if (!std::ranges::is_permutation(order, axes)) return;
    const auto axis = std::ranges::find(order, granularity.channel_axis());
    if (axis != order.end()) granularity = Granularity::per_channel(static_cast<int>(axis - order.begin()));
    to.set_data(data.transposed({order.begin(), order.end()}));
  } else if (traits(graph, node).reshapes && granularity.per_tensor() && to.static_shape()) {
    to.set_data(data.reshaped(*to.static_shape()));
  } else {
    return;
  }
  if (uses.only_reader(from) != kNone) learned.grids.erase(from);
  learned.grids[node.outputs[0]] = std::move(grid);
  node.remove();
}

}  // namespace

bool only_converts(const Graph& /*graph*/, const Node& node) {
  return is_linear(node, "QuantizeLinear") || is_linear(node, "DequantizeLinear");
}

Learned lift_roundings(Graph graph) {
  Learned learned{drop_identities(std::move(graph))};
  const Uses uses(learned.graph);
  for (Node& node : learned.graph.nodes) {
    if (is_linear(node, "DequantizeLinear")) {
      lift_pair(learned, uses, node);
    } else if (learned.grids.contains(node.input(0)) && node.outputs.size() == 1 && node.outputs[0] != kNone) {
      lift_layout(learned, uses, node);
    }
  }
  learned.graph = tidy(std::move(learned.graph));
  return learned;
}

Graph clip_codes(Graph stored) {
  const Uses uses(stored);
  Builder builder(stored);
  for (Node& clip : stored.nodes) {
    if (!clip.is("Clip")) continue;
    const NodeId before = uses.producer(clip.inputs[0]);
    const NodeId after = uses.only_reader(clip.outputs[0]);
    if (before == kNone || after == kNone) continue;
    Node& dequantize = stored.nodes[before];
    Node& quantizer = stored.nodes[after];
    if (!dequantize.is("DequantizeLinear") || !quantizer.is("QuantizeLinear")) continue;
    const std::optional<Encoding> encoding = encoding_of(stored, dequantize, dequantize.inputs[0]);
    const Traits own = traits(stored, clip);
    if (!encoding || encoding->scheme.bits != 8 || encoding->scale.size() != 1 || own.kind != OpKind::Clamp) continue;
    if (encoding != encoding_of(stored, quantizer, quantizer.outputs[0])) continue;

    builder.enter(clip.body);
    const auto code = [&](float limit) {
      return builder.constant("limit", quantize(Tensor::scalar(limit), *encoding));
    };
    const bool is_last_reader = uses.only_reader(clip.inputs[0]) != kNone;
    clip.inputs = {dequantize.inputs[0], code(own.clamp.min), code(own.clamp.max)};
    clip.outputs = quantizer.outputs;
    quantizer.remove();
    if (is_last_reader) dequantize.remove();
  }
  // Not tidy(), for lower()'s reason.
  const Uses left(stored);
  for (ValueId id = 0; id < std::ssize(stored.values); ++id) {
    if (!left.used(id)) stored.values[id].data = {};
  }
  return sorted(std::move(stored));
}

}  // namespace bitwright::onnx_format
