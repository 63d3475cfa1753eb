#include "bitwright/formats/onnx/training_form.h"

#include <algorithm>

#include "bitwright/formats/onnx/opset.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/numerics/halves.h"

namespace bitwright::onnx_format {
namespace {

constexpr int64_t kLeastOpset = 13;

/// PyTorch writes a second parameter with the same values as an Identity of the first, under its own name. A vector of
/// one number, as a fresh norm or bias has, is not taken for a tied weight either.
void untie_constants(Graph& graph) {
  std::vector<bool> read(graph.values.size());
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    const bool copies = node.is("Identity") && !node.outputs.empty() && node.outputs[0] != kNone;
    if (const Tensor* data = copies ? graph.float_constant(node.input(0)) : nullptr) {
      graph.values[node.outputs[0]].set_data(*data);
      node.remove();
    }
    for (ValueId& input : node.inputs) {
      const Tensor* data = graph.float_constant(input);
      if (data == nullptr || data->rank() != 1) continue;
      const auto numbers = data->values<float>();
      const bool uniform = std::ranges::adjacent_find(numbers, std::not_equal_to()) == numbers.end();
      const bool again = read[input];
      read[input] = true;
      builder.enter(graph.values[input].body);
      if (uniform && again) input = builder.constant(std::string(graph.values[input].name), *data);
    }
  }
}

void leave_training_mode(Graph& graph, bool dropout_is_meant) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (!node.is("BatchNormalization") && !node.is("Dropout")) continue;
    const auto is_used = [&](ValueId id) { return id != kNone && uses.used(id); };
    if (node.outputs.empty() || std::any_of(node.outputs.begin() + 1, node.outputs.end(), is_used)) continue;
    node.outputs.resize(1);
    node.erase("training_mode");
    if (node.is("Dropout") && !dropout_is_meant && graph.constant(node.input(2)) != nullptr) node.inputs.resize(2);
  }
}

}  // namespace

Graph for_training(Graph graph, bool dropout_is_meant) {
  graph = widen_halves(lift_constants(raise_opset(std::move(graph), kLeastOpset)));
  untie_constants(graph);
  leave_training_mode(graph, dropout_is_meant);
  return tidy(std::move(graph));
}

Graph with_float32_ends(Graph graph) {
  const Uses uses(graph);
  const auto casts = [&](NodeId id) { return id != kNone && graph.nodes[id].is("Cast"); };
  for (const ValueId id : graph.main().inputs) {
    const bool only_cast = !uses.returned(id) && std::ranges::all_of(uses.readers(id), casts, &Use::node);
    if (is_half(graph.values[id].dtype) && only_cast) graph.values[id].dtype = DType::Float32;
  }
  for (const ValueId id : graph.main().outputs) {
    if (!is_half(graph.values[id].dtype) || !casts(uses.producer(id)) || !uses.readers(id).empty()) continue;
    graph.values[id].dtype = DType::Float32;
    graph.nodes[uses.producer(id)].set("to", int64_t{onnx_type(DType::Float32)});
  }
  return graph;
}

}  // namespace bitwright::onnx_format
