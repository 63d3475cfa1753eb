#include "bitwright/formats/tflite/typed.h"

#include "bitwright/formats/tflite/lookups.h"
#include "bitwright/formats/tflite/traits.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"

namespace bitwright::tflite_format {
namespace {

bool is_dynamic(const Value& value) { return value.encoding && value.encoding->dynamic(); }

/// Whether a float node's kernel multiplies by this quantized weight directly, so that no DEQUANTIZE is needed.
bool reads_directly(const Node& node, const Value& weight) {
  return node.is("FULLY_CONNECTED") && bits_of(weight.dtype) == 4;
}

/// The input that tells whether a node computes on codes; kNone if it has only constants.
ValueId data_input(const Graph& graph, const Node& node, const Traits& traits) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const ValueId id = node.inputs[i];
    if (traits.roles[i] == Role::Data && id != kNone && graph.constant(id) == nullptr) return id;
  }
  return kNone;
}

class Lowerer {
 public:
  Lowerer(Graph& graph, const Target& target) : graph_(graph), builder_(graph), is_circle_(target.format == "circle") {}

  void run() {
    const NodeId count = graph_.node_count();
    for (NodeId id = 0; id < count; ++id) {
      builder_.enter(graph_.nodes[id].body);
      localise_constants(id);
      if (is_conversion(graph_.nodes[id])) {
        spell_conversion(id);
      } else {
        adapt(id);
      }
    }
    replace_reads(graph_, floats_of_dynamic_);
    if (is_circle_) separate_outputs();
  }

 private:
  /// onert returns wrong numbers, and no error, for a dequantized output that another node also reads.
  void separate_outputs() {
    const Uses uses(graph_);
    const NodeId count = graph_.node_count();
    for (NodeId id = 0; id < count; ++id) {
      const Node node = graph_.nodes[id];
      if (!node.is("DEQUANTIZE") || !uses.returned(node.outputs[0])) continue;
      builder_.enter(node.body);
      for (const Use use : uses.readers(node.outputs[0])) {
        const ValueId copy = dequantized(node.inputs[0]);
        graph_.nodes[use.node].inputs[use.index] = copy;
      }
    }
  }

  /// A subgraph sees only its own tensors. The file still stores equal buffers once.
  void localise_constants(NodeId id) {
    for (size_t i = 0; i < graph_.nodes[id].inputs.size(); ++i) {
      const ValueId input = graph_.nodes[id].inputs[i];
      if (graph_.constant(input) == nullptr || graph_.values[input].body == builder_.body()) continue;
      graph_.nodes[id].inputs[i] = builder_.add(graph_.values[input]);
    }
  }

  ValueId dequantized(ValueId id) {
    const auto [entry, is_new] = floats_.try_emplace(id);
    if (is_new) {
      entry->second = builder_.add_like(id, "_dq");
      graph_.values[entry->second].dtype = DType::Float32;
      graph_.values[entry->second].encoding.reset();
      builder_.add(Node{"DEQUANTIZE", {id}, {entry->second}});
    }
    return entry->second;
  }

  void spell_conversion(NodeId id) {
    ValueId from = graph_.nodes[id].inputs[0];
    const ValueId to = graph_.nodes[id].outputs[0];
    if (is_dynamic(graph_.values[to])) {
      floats_of_dynamic_[to] = graph_.values[from].encoding ? dequantized(from) : from;
      return graph_.nodes[id].remove();
    }
    const DType type = graph_.values[to].dtype;
    // LiteRT's QUANTIZE has no kernel from 16 bits to unsigned ones.
    if (!is_circle_ && graph_.values[from].dtype == DType::Int16 && type == DType::UInt8) from = dequantized(from);
    graph_.nodes[id] = {
        .op = is_float(type) ? "DEQUANTIZE" : "QUANTIZE", .inputs = {from}, .outputs = {to}, .body = builder_.body()};
  }

  void adapt(NodeId id) {
    const Traits own = traits(graph_, graph_.nodes[id]);
    const ValueId data = data_input(graph_, graph_.nodes[id], own);
    const ValueId result = graph_.nodes[id].outputs.empty() ? kNone : graph_.nodes[id].outputs[0];
    if (data != kNone && is_dynamic(graph_.values[data])) {
      // Kernels that have the choice are more accurate with a zero point, and some take a scale per channel only then.
      if (!graph_.nodes[id].op.ends_with("CONV_2D")) graph_.nodes[id].set("asymmetric_quantize_inputs", int64_t{1});
      if (own.groups > 1) repeat_scale(id, own);
    } else if (data != kNone && graph_.values[data].dtype == DType::Int16 && !is_circle_) {
      adapt_to_16_bits(id, own);
    } else if (result != kNone && graph_.values[result].dtype == DType::Float32) {
      looks_up_codes(id, own) ? spell_as_lookup(builder_, id) : dequantize_constants(id);
    }
  }

  /// The dynamic kernel for groups wants a scale for each channel, even where they are all one.
  void repeat_scale(NodeId id, const Traits& own) {
    Value weight = graph_.values[graph_.nodes[id].inputs[1]];
    if (!weight.encoding || weight.encoding->scale.size() != 1) return;
    Encoding& encoding = *weight.encoding;
    encoding.scheme.granularity = Granularity::per_channel(own.weight_axis);
    encoding.scale = std::vector(own.output_channels, encoding.scale[0]);
    encoding.zero_point = std::vector(own.output_channels, encoding.zero_point.at(0));
    const ValueId repeated = builder_.add(std::move(weight));
    graph_.nodes[id].inputs[1] = repeated;
  }

  bool looks_up_codes(NodeId id, const Traits& own) const {
    if (own.table_slot < 0) return false;
    const Value& table = graph_.values[graph_.nodes[id].inputs[own.table_slot]];
    return table.encoding && can_look_up(table);
  }

  void dequantize_constants(NodeId id) {
    for (size_t i = 0; i < graph_.nodes[id].inputs.size(); ++i) {
      const ValueId input = graph_.nodes[id].inputs[i];
      if (graph_.constant(input) == nullptr || !graph_.values[input].encoding) continue;
      if (reads_directly(graph_.nodes[id], graph_.values[input])) continue;
      const ValueId real = dequantized(input);
      graph_.nodes[id].inputs[i] = real;
    }
  }

  void adapt_to_16_bits(NodeId id, const Traits& own) {
    Node& node = graph_.nodes[id];
    if (node.is("ADD") || node.is("SUB")) node.set("pot_scale_int16", int64_t{0});
    if (!node.is("FULLY_CONNECTED") || own.kind != OpKind::Layer || node.input(2) != kNone) return;
    // The bias's type is what makes the accumulator 64 bits wide.
    const Encoding& weight = graph_.values[node.inputs[1]].encoding.value();
    Encoding encoding{Scheme::of(DType::Int64), weight.scale, std::vector<int64_t>(weight.scale.size())};
    encoding.scheme.granularity = weight.scheme.granularity;
    for (float& scale : encoding.scale) scale *= graph_.values[node.inputs[0]].encoding.value().scale.at(0);
    node.inputs.resize(3);
    node.inputs[2] =
        builder_.constant(graph_.label(node).name + "_bias", Tensor::zeros(DType::Int64, {own.output_channels}));
    graph_.values[node.inputs[2]].encoding = encoding;
  }

  Graph& graph_;
  Builder builder_;
  bool is_circle_;
  std::map<ValueId, ValueId> floats_;
  std::unordered_map<ValueId, ValueId> floats_of_dynamic_;
};

/// A float layer that reads quantized weights directly quantizes its input as it runs.
void expose_dynamic_input(Builder& builder, NodeId id) {
  Graph& graph = builder.graph();
  const Traits own = traits(graph, graph.nodes[id]);
  const auto weights = own.all(graph.nodes[id], Role::Weight);
  const int index = own.find(Role::Data);
  const ValueId data = graph.nodes[id].input(index);
  if (weights.empty() || data == kNone || graph.values[data].dtype != DType::Float32) return;
  const Value& weight = graph.values[graph.nodes[id].inputs[weights[0]]];
  if (!weight.encoding || reads_directly(graph.nodes[id], weight)) return;
  builder.enter(graph.nodes[id].body);
  const ValueId codes = builder.add_like(data, "_q");
  graph.values[codes].dtype = DType::Int8;
  graph.values[codes].encoding = Encoding{};
  graph.nodes[id].inputs[index] = codes;
  builder.add(conversion(data, codes));
}

}  // namespace

Graph lower(Graph typed, const Target& target) {
  Lowerer(typed, target).run();
  return sorted(std::move(typed));
}

Graph lift(Graph stored) {
  Builder builder(stored);
  const NodeId count = stored.node_count();
  for (NodeId id = 0; id < count; ++id) expose_dynamic_input(builder, id);

  std::unordered_map<ValueId, ValueId> constants;
  for (Node& node : stored.nodes) {
    const bool converts = node.is("QUANTIZE") || node.is("DEQUANTIZE");
    if (!converts || node.input(0) == kNone || node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
    const Value& from = stored.values[node.inputs[0]];
    if (node.is("DEQUANTIZE") && from.data && from.encoding) constants[node.outputs[0]] = node.inputs[0];
    const BodyId body = node.body;
    node = conversion(node.inputs[0], node.outputs[0]);
    node.body = body;
  }
  replace_reads(stored, constants);
  return tidy(std::move(stored));
}

}  // namespace bitwright::tflite_format
