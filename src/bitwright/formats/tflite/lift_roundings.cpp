#include "bitwright/formats/tflite/lift_roundings.h"

#include "bitwright/base/text.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright::tflite_format {
namespace {

/// The op rounds ties away from zero, and moves its range until zero is a step.
void lift_fake_quant(Learned& learned, Node& node) {
  const auto bits = node.get<int64_t>("num_bits");
  const Range range{node.get<float>("min"), node.get<float>("max")};
  if (bits < 2 || bits > 16 || !range.finite() || !(range.min < range.max)) {
    throw error("FAKE_QUANT '{}': {} bits from {} to {} are not valid", learned.graph.label(node).name, bits, range.min,
                range.max);
  }
  const Range codes{node.get<int64_t>("narrow_range") != 0 ? 1.0F : 0.0F, static_cast<float>((1 << bits) - 1)};
  const float scale = (range.max - range.min) / (codes.max - codes.min);
  const float zero = std::clamp(std::round(codes.min - range.min / scale), codes.min, codes.max);
  Scheme scheme = Scheme::of(bits > 8 ? DType::UInt16 : DType::UInt8);
  scheme.rounding = Rounding::FromLowest;
  learned.take(node, node.inputs[0], {scheme, {scale}, {std::llround(zero)}}, codes);
}

void lift_pair(Learned& learned, const Uses& uses, Node& dequantize) {
  const Graph& graph = learned.graph;
  ValueId from = dequantize.inputs[0];
  Encoding encoding = graph.values[from].encoding.value();
  if (encoding.scheme.granularity.blockwise()) return;
  if (graph.constant(from) == nullptr) {
    const NodeId source = uses.producer(from);
    if (source == kNone || !graph.nodes[source].is("QUANTIZE") || !only_converts(graph, graph.nodes[source])) return;
    from = graph.nodes[source].inputs[0];
  }
  encoding.scheme.rounding = Rounding::HalfAway;
  learned.take(dequantize, from, encoding, Range::unbounded());
}

}  // namespace

bool only_converts(const Graph& graph, const Node& node) {
  if (node.input(0) == kNone || node.outputs.size() != 1 || node.outputs[0] == kNone) return false;
  const Value& from = graph.values[node.inputs[0]];
  const Value& to = graph.values[node.outputs[0]];
  const auto is_real = [](const Value& value) { return value.dtype == DType::Float32; };
  return (node.is("FAKE_QUANT") && is_real(from) && is_real(to)) ||
         (node.is("QUANTIZE") && is_real(from) && to.encoding) ||
         (node.is("DEQUANTIZE") && from.encoding && is_real(to));
}

Learned lift_roundings(Graph graph) {
  Learned learned{std::move(graph)};
  const Uses uses(learned.graph);
  for (Node& node : learned.graph.nodes) {
    if (!only_converts(learned.graph, node)) continue;
    if (node.is("FAKE_QUANT")) lift_fake_quant(learned, node);
    if (node.is("DEQUANTIZE")) lift_pair(learned, uses, node);
  }
  learned.graph = tidy(std::move(learned.graph));
  return learned;
}

}  // namespace bitwright::tflite_format
