#include "bitwright/api/checkpoints.h"

#include "bitwright/algorithms/filled_caches.h"
#include "bitwright/formats/mxnet/checkpoint.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/shapes.h"

namespace bitwright {

bool is_checkpoint(const Model& model) { return mxnet_format::is_checkpoint(model.path); }

OpenModel open_checkpoint(const Model& model, const Recipe& recipe) {
  mxnet_format::Checkpoint checkpoint = mxnet_format::read(model.path, model.params);
  if (const auto heads = mxnet_format::entries_named(checkpoint.symbol, recipe.outputs); heads && !heads->empty()) {
    checkpoint.symbol.heads = *heads;
  }
  OpenModel open{model.path.string(), &onnx_format::format(), {mxnet_format::input_graph(checkpoint)}};
  open = with_interface(std::move(open), {.input_shape = recipe.input_shape});
  open.stored = {mxnet_format::to_onnx(checkpoint, std::move(open.stored.graph)),
                 {checkpoint.symbol_file, checkpoint.params_file},
                 checkpoint.size};
  open.checkpoint = true;
  return open;
}

bool lacks_ranks(const OpenModel& model) {
  return model.checkpoint &&
         std::ranges::any_of(input_values(model.stored.graph), [](const Value& input) { return !input.shape; });
}

Samples with_needed_batch_axes(Samples samples, const std::vector<Value>& inputs, const LoadedModel& loaded) {
  if (samples.count == 0 || inputs.size() != loaded.inputs.size() || can_run(loaded, samples.read(0))) return samples;
  const auto batched = [read = samples.read, inputs](size_t index) {
    Sample sample = read(index);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].shape) continue;
      Shape shape = sample[i].shape();
      shape.insert(shape.begin(), 1);
      sample[i] = sample[i].reshaped(shape);
    }
    return sample;
  };
  if (can_run(loaded, batched(0))) samples.read = batched;
  return samples;
}

void take_shapes(OpenModel& model, const Samples& samples, const Target& target) {
  if (samples.count == 0 || !model.checkpoint || !(target.static_shapes || lacks_ranks(model))) return;
  Graph& graph = model.stored.graph;
  const Sample sample = samples.read(0);
  const std::vector<ValueId> feeds = graph.feeds();
  for (size_t i = 0; i < feeds.size(); ++i) {
    std::optional<Dims>& shape = graph.values[feeds[i]].shape;
    shape = target.static_shapes ? to_dims(sample[i].shape()) : shape.value_or(Dims(sample[i].rank()));
  }
  graph = onnx_format::infer_shapes(std::move(graph));
}

Graph as_written(const OpenModel& model) {
  Graph graph = model.stored.graph;
  for (Node& node : graph.nodes) node.absorbed.clear();
  return graph;
}

}  // namespace bitwright
