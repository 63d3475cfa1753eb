#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/formats/onnx/lift_kernels.h"
#include "bitwright/formats/onnx/lift_roundings.h"
#include "bitwright/formats/onnx/qdq.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"

namespace bitwright::onnx_format {
namespace {

void hold(Value& value, const Encoding& encoding) {
  value.dtype = encoding.scheme.type;
  value.encoding = encoding;
}

void replace_with_conversion(Node& node, ValueId from) {
  const BodyId body = node.body;
  node = conversion(from, node.outputs[0]);
  node.body = body;
}

/// Weights that the runtime quantizes as it loads them count as stored codes.
void quantize_constants(Graph& graph) {
  for (Node& node : graph.nodes) {
    const Tensor* data = is_linear(node, "QuantizeLinear") ? graph.constant(node.inputs[0]) : nullptr;
    const std::optional<Encoding> encoding = data != nullptr ? encoding_of(graph, node, node.outputs[0]) : std::nullopt;
    if (!encoding) continue;
    graph.values[node.outputs[0]].set_data(quantize(data->cast(DType::Float32), *encoding));
    node.remove();
  }
}

void lift_quantize(Graph& graph, const Uses& uses, NodeId id) {
  Node& node = graph.nodes[id];
  const ValueId real = node.inputs[0];
  const ValueId codes = node.outputs[0];
  const std::optional<Encoding> encoding = encoding_of(graph, node, codes);
  if (!encoding) return;
  const NodeId producer = uses.producer(real);
  if (producer != kNone && uses.only_reader(real) == id && !is_linear(graph.nodes[producer], "DequantizeLinear")) {
    if (graph.nodes[producer].name.empty()) graph.nodes[producer].name = graph.label(graph.nodes[producer]).name;
    std::ranges::replace(graph.nodes[producer].outputs, real, codes);
    node.remove();
  } else {
    replace_with_conversion(node, real);
  }
  hold(graph.values[codes], *encoding);
}

/// The 4-bit constant that a Cast widens to these codes, if its type can hold their zero points; otherwise kNone.
ValueId packed_source(const Graph& graph, const Uses& uses, ValueId codes, const Encoding& encoding) {
  const NodeId cast = uses.producer(codes);
  if (cast == kNone || !graph.nodes[cast].is("Cast") || encoding.scheme.type != DType::Int8) return kNone;
  const ValueId source = graph.nodes[cast].input(0);
  if (graph.constant(source) == nullptr || graph.values[source].dtype != DType::Int4) return kNone;
  const Scheme all = Scheme::of(DType::Int4);
  const auto fits = [&](int64_t zero) { return all.lowest() <= zero && zero <= all.highest(); };
  return std::ranges::all_of(encoding.zero_point, fits) ? source : kNone;
}

/// Returns the value that readers of the node's output should read instead, or kNone.
ValueId lift_dequantize(Builder& builder, const Uses& uses, NodeId id) {
  Graph& graph = builder.graph();
  ValueId codes = graph.nodes[id].inputs[0];
  std::optional<Encoding> encoding = encoding_of(graph, graph.nodes[id], codes);
  if (!encoding) return kNone;
  if (const ValueId packed = packed_source(graph, uses, codes, *encoding); packed != kNone) {
    codes = packed;
    encoding->scheme.type = DType::Int4;
    encoding->scheme.bits = bits_of(DType::Int4);
  }
  if (const auto& held = graph.values[codes].encoding; held && !held->same_meaning(*encoding)) {
    if (graph.constant(codes) == nullptr) return kNone;
    builder.enter(graph.values[codes].body);
    codes = builder.constant(graph.values[codes].name, graph.values[codes].data);
  }
  hold(graph.values[codes], *encoding);
  replace_with_conversion(graph.nodes[id], codes);
  return codes;
}

/// A Clip of codes gets its limits as real numbers, as every other clamp has them.
void lift_limits(Builder& builder, Node& clip) {
  const Graph& graph = builder.graph();
  if (clip.input(0) == kNone || clip.outputs.size() != 1 || clip.outputs[0] == kNone) return;
  const std::optional<Encoding> encoding = graph.values[clip.inputs[0]].encoding;
  if (!encoding || encoding->scale.size() != 1 || graph.values[clip.outputs[0]].encoding != encoding) return;
  builder.enter(clip.body);
  for (ValueId& limit : std::span(clip.inputs).subspan(1)) {
    const Tensor* code = graph.constant(limit);
    if (code != nullptr && is_integer(code->dtype())) limit = builder.constant("limit", dequantize(*code, *encoding));
  }
}

}  // namespace

bool is_linear(const Node& node, std::string_view op) {
  return node.op == op && (node.domain.empty() || node.domain == kMicrosoft) && node.input(0) != kNone &&
         node.outputs.size() == 1 && node.outputs[0] != kNone;
}

std::optional<Encoding> encoding_of(const Graph& graph, const Node& node, ValueId codes) {
  const Tensor* scale = graph.constant(node.input(1));
  const Tensor* zero = graph.constant(node.input(2));
  if (scale == nullptr || scale->size() == 0) return std::nullopt;
  if (node.input(2) != kNone && (zero == nullptr || zero->size() != scale->size())) return std::nullopt;
  const DType type = zero != nullptr ? zero->dtype() : graph.values[codes].dtype;
  if (!is_integer(type)) return std::nullopt;

  Encoding encoding{Scheme::of(type), scale->to_vector<float>(),
                    zero != nullptr ? zero->to_vector<int64_t>() : std::vector<int64_t>(scale->size())};
  if (scale->size() == 1) return encoding;
  const int64_t rank = graph.values[node.inputs[0]].rank();
  int64_t axis = node.get<int64_t>("axis", 1);
  if (axis < 0) axis += rank;
  if (axis < 0 || axis >= std::max<int64_t>(rank, 2)) return std::nullopt;
  std::vector<int64_t>& block = encoding.scheme.granularity.block;
  const auto block_size = node.get<int64_t>("block_size");
  block.assign(std::max(rank, axis + 1), block_size > 0 ? 1 : 0);
  block[axis] = std::max<int64_t>(block_size, 1);
  return encoding;
}

Graph lift(Graph stored) {
  Graph graph = infer_shapes(std::move(stored));
  inline_constants(graph);
  quantize_constants(graph);
  fold_layouts(graph);
  lift_tables(graph);
  const Uses uses(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (is_linear(graph.nodes[id], "QuantizeLinear")) lift_quantize(graph, uses, id);
  }
  Builder builder(graph);
  std::unordered_map<ValueId, ValueId> codes_for;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!is_linear(graph.nodes[id], "DequantizeLinear")) continue;
    const ValueId codes = lift_dequantize(builder, uses, id);
    if (codes != kNone) codes_for[graph.nodes[id].outputs[0]] = codes;
  }
  for (Node& node : graph.nodes) {
    if (node.is("Clip")) lift_limits(builder, node);
  }
  replace_reads(graph, codes_for);
  lift_layers(graph);
  lift_narrowed_weights(graph);
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
