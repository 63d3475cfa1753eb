#include "bitwright/api/module_model.h"

#include "bitwright/api/extracted.h"
#include "bitwright/api/quantized.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/nn/layers.h"
#include "bitwright/nn/trace.h"
#include "bitwright/runtime/training_kernels.h"
#include "bitwright/train/rebatch.h"

namespace bitwright::nn {
namespace {

/// How many channels a module takes that starts with a convolution; 0 for any other.
int64_t input_channels(const Module& module) {
  if (dynamic_cast<const Quantized*>(&module) != nullptr && module.child("model")) {
    return input_channels(*module.child("model"));
  }
  const ParameterPtr weight = module.parameter("weight");
  if (weight && weight->shape().size() == 4) {
    if (const auto* conv = dynamic_cast<const Conv*>(&module)) return weight->shape()[1] * conv->options().groups;
    if (dynamic_cast<const ConvTranspose*>(&module) != nullptr) return weight->shape()[0];
  }
  const bool is_chain = dynamic_cast<const Sequential*>(&module) != nullptr && !module.children().empty();
  return is_chain ? input_channels(*module.children().front().second) : 0;
}

void name_outputs(Graph& graph) {
  const Uses uses(graph);
  Builder builder(graph);
  std::vector<ValueId>& outputs = graph.main().outputs;
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    if (uses.producer(*output) == kNone || std::find(outputs.begin(), output, *output) != output) {
      *output = builder.op("Identity", {*output});
    }
    graph.values[*output].name = builder.free_name("output");
  }
}

Graph standard_graph(Module& module, const std::vector<Value>& inputs) {
  Traced traced = trace(module, inputs, {.training = false, .constants = true});
  Graph& graph = traced.graph;
  graph.main().outputs.resize(graph.main().outputs.size() - traced.updated.size());
  graph.main().name = module.name().empty() ? module.type() : module.name();
  graph = tidy(std::move(graph));
  for (Node& node : graph.nodes) {
    if (node.domain != kTrainingDomain) continue;
    if (node.op != "Detach") throw error("'{}' is for training only, but is there in evaluation mode", node.name);
    node.op = "Identity";
    node.domain.clear();
  }
  if (traced.seed != kNone) throw error("{} draws random numbers in evaluation mode", module.type());
  graph.opsets.erase(kTrainingDomain);
  name_outputs(graph);
  return std::move(graph);
}

/// The batch is axis 0 of the first input, and of the others that have the same size there.
Graph with_any_batch(const Graph& graph, const std::vector<Value>& inputs) {
  const auto is_fixed = [](const Value& input) { return input.static_shape().has_value(); };
  if (!std::ranges::all_of(inputs, is_fixed) || inputs[0].rank() < 1) return graph;
  std::vector<ValueId> batched = graph.feeds();
  std::erase_if(batched, [&](ValueId id) {
    return graph.values[id].rank() < 1 || graph.values[id].shape->front() != inputs[0].shape->front();
  });
  std::optional<Graph> open = training::rebatched(graph, batched, inputs);
  if (!open) return graph;
  for (const ValueId id : graph.main().outputs) {
    std::optional<Dims>& shape = open->values[id].shape = graph.values[id].shape;
    if (shape && !shape->empty()) shape->front() = {};
  }
  return std::move(*open);
}

}  // namespace

std::vector<Value> inputs_of(const Module& module, const std::vector<Tensor>& examples) {
  if (const auto* extracted = dynamic_cast<const Extracted*>(&module)) return extracted->inputs();
  std::vector<Value> inputs;
  for (const Tensor& example : examples) {
    const DType type = example.dtype() == DType::Float64 ? DType::Float32 : example.dtype();
    inputs.push_back(
        {inputs.empty() ? "input" : fmt::format("input_{}", inputs.size()), type, to_dims(example.shape())});
  }
  if (!inputs.empty()) return inputs;
  const int64_t channels = input_channels(module);
  if (channels == 0) throw usage_error("the inputs of {} are not known; give an example of each", module.type());
  return {{"input", DType::Float32, Dims{{.name = "batch"}, {channels}, {.name = "height"}, {.name = "width"}}}};
}

OpenModel model_of(Module& module, const std::vector<Value>& inputs, bool any_batch) {
  if (const auto* extracted = dynamic_cast<const Extracted*>(&module)) return extracted->model();
  Graph graph = standard_graph(module, inputs);
  if (any_batch) graph = with_any_batch(graph, inputs);
  return {module.type(), &onnx_format::format(), {onnx_format::infer_shapes(std::move(graph))}};
}

}  // namespace bitwright::nn
