// The Casts that half precision needs besides its conversions, and those that it makes idle.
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

}  // namespace

bool computes_in(const Graph& graph, DType type) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return !node.is("Cast") && !node.is("Transpose") &&
           std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNone && graph.values[id].dtype == type; });
  });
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
    if (lifted.inputs[0] == node.inputs[0] && traits(graph, lifted).weighted()) node = std::move(lifted);
  }
}

}  // namespace bitwright::onnx_format
