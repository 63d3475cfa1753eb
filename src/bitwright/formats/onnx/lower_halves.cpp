// The nodes that half precision needs besides its conversions, and the Casts that it makes idle.
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/numerics/halves.h"

namespace bitwright::onnx_format {
namespace {

bool casts_to_half(const Graph& graph, const Node& node) {
  return node.is("Cast") && node.input(0) != kNone && node.outputs.size() == 1 && node.outputs[0] != kNone &&
         is_half(graph.values[node.outputs[0]].dtype);
}

/// Whether ONNX Runtime may merge the node into a MatMul that follows, or move a Transpose across it.
bool fuses_into_products(const Graph& graph, const Node& node) {
  const auto is_scalar = [&](ValueId id) { return graph.values[id].data.size() == 1; };
  const bool scales = (node.is("Mul") || node.is("Div")) && std::ranges::any_of(node.inputs, is_scalar);
  return scales || node.is("Cast") || node.is("Transpose");
}

bool moves_batch_axis(const Graph& graph, const Node& node) {
  if (!node.is("Transpose")) return false;
  const auto* order = node.find<Shape>("perm");
  return order != nullptr ? order->size() > 2 && order->front() != 0 : graph.values[node.inputs[0]].rank() != 2;
}

}  // namespace

bool computes_in(const Graph& graph, DType type) {
  // A file need not declare the types of its inner values.
  std::vector<bool> has_type(graph.values.size());
  for (size_t id = 0; id < has_type.size(); ++id) has_type[id] = graph.values[id].dtype == type;
  for (const Node& node : graph.nodes) {
    const bool reads = std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNone && has_type[id]; });
    if (reads && !node.is("Cast") && !node.is("Transpose")) return true;
    const bool writes = node.is("Cast") ? node.get<int64_t>("to") == onnx_type(type) : reads;
    if (writes && !node.outputs.empty() && node.outputs[0] != kNone) has_type[node.outputs[0]] = true;
  }
  return false;
}

Graph retype_casts(Graph typed) {
  bool any = false;
  for (Node& node : typed.nodes) {
    if (!casts_to_half(typed, node)) continue;
    node.set("to", int64_t{onnx_type(typed.values[node.outputs[0]].dtype)});
    any = true;
  }
  return any ? drop_idle_casts(std::move(typed)) : typed;
}

std::vector<ValueId> half_layers_with_codes(const Graph& typed) {
  std::vector<ValueId> layers;
  for (const Node& node : typed.nodes) {
    if (node.input(1) == kNone || !typed.values[node.inputs[1]].encoding || !traits(typed, node).weighted()) continue;
    const auto output = std::ranges::find_if(node.outputs, [](ValueId id) { return id != kNone; });
    if (output != node.outputs.end() && is_half(typed.values[*output].dtype)) layers.push_back(*output);
  }
  return layers;
}

void narrow_weights(Graph& graph, const std::vector<ValueId>& layers) {
  if (layers.empty()) return;
  const Uses uses(graph);
  Builder builder(graph);
  std::map<ValueId, ValueId> narrowed;
  for (const ValueId output : layers) {
    const NodeId id = uses.producer(output);
    const Node layer = graph.nodes[id];
    const bool recurrent = layer.is("GRU") || layer.is("LSTM") || layer.is("RNN");
    if (!layer.domain.empty() || layer.is("Add")) continue;  // MatMulNBits, or the bias after it
    for (int i = 1; i <= (recurrent ? 2 : 1); ++i) {
      const auto [entry, is_new] = narrowed.try_emplace(layer.inputs[i]);
      if (is_new) {
        const DType type = graph.values[output].dtype;
        builder.enter(graph.values[layer.inputs[i]].body);
        entry->second = builder.op("Cast", {layer.inputs[i]}, {{"to", int64_t{onnx_type(type)}}});
        graph.values[entry->second].dtype = type;
      }
      graph.nodes[id].inputs[i] = entry->second;
    }
  }
}

Graph shield_transposes(Graph graph) {
  if (std::ranges::none_of(graph.values, is_half, &Value::dtype)) return graph;
  struct Chain {
    bool moves_batch = false;
    bool has_half = false;
  };
  std::vector<Chain> chains(graph.values.size());
  Builder builder(graph);
  std::map<std::pair<ValueId, BodyId>, ValueId> copies;
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    const Node node = graph.nodes[id];
    if (node.outputs.size() != 1 || node.outputs[0] == kNone || std::ranges::count(node.inputs, kNone) > 0) continue;
    Chain& chain = chains[node.outputs[0]];
    chain.has_half = is_half(graph.values[node.outputs[0]].dtype);
    for (const ValueId input : fuses_into_products(graph, node) ? node.inputs : std::vector<ValueId>{}) {
      if (graph.constant(input) != nullptr) continue;
      chain.moves_batch = chains[input].moves_batch || moves_batch_axis(graph, node);
      chain.has_half = chain.has_half || chains[input].has_half || is_half(graph.values[input].dtype);
    }
    if (!node.is("MatMul") || node.inputs.size() != 2) continue;
    const int rank = graph.values[node.inputs[0]].rank();
    if (rank >= 0 && rank == graph.values[node.inputs[1]].rank()) continue;
    for (const int i : {0, 1}) {
      if (!chains[node.inputs[i]].moves_batch || !chains[node.inputs[i]].has_half) continue;
      const auto [entry, is_new] = copies.try_emplace({node.inputs[i], node.body});
      builder.enter(node.body);
      if (is_new)
        builder.add(Node{"Sum", {node.inputs[i]}, {entry->second = builder.add_like(node.inputs[i], "_copy")}});
      graph.nodes[id].inputs[i] = entry->second;
    }
  }
  return sorted(std::move(graph));
}

void lift_narrowed_weights(Graph& graph) {
  std::unordered_map<ValueId, ValueId> codes_for;
  for (const Node& node : graph.nodes) {
    if (!casts_to_half(graph, node)) continue;
    const Value& source = graph.values[node.inputs[0]];
    if (source.data && source.encoding) codes_for[node.outputs[0]] = node.inputs[0];
  }
  for (Node& node : graph.nodes) {
    if (codes_for.empty() || node.inputs.size() < 2) continue;
    Node lifted = node;
    for (ValueId& id : lifted.inputs) id = codes_for.contains(id) ? codes_for[id] : id;
    if (lifted.inputs == node.inputs || lifted.inputs[0] != node.inputs[0]) continue;
    if (!traits(graph, lifted).weighted()) continue;
    // After an op that ONNX's inference does not know, only the weights tell the type.
    for (const ValueId output : node.outputs) {
      if (output == kNone || graph.values[output].dtype != DType::Unknown) continue;
      graph.values[output].dtype = graph.values[node.inputs[1]].dtype;
    }
    node = std::move(lifted);
  }
}

}  // namespace bitwright::onnx_format
