#include "bitwright/api/extracted.h"

#include <algorithm>

#include "bitwright/algorithms/interface.h"
#include "bitwright/api/checkpoints.h"
#include "bitwright/api/job.h"
#include "bitwright/api/modules.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/opset.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/formats/onnx/training_form.h"
#include "bitwright/formats/tflite/prepare.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/nn/learned_constants.h"

namespace bitwright::nn {
namespace {

std::vector<ValueId> named_alike(const Graph& graph, const Graph& other, std::vector<ValueId> ids) {
  for (ValueId& id : ids) id = graph.value_named(other.values[id].name);
  return ids;
}

/// Format::to_onnx() would store a constant in the layout that ONNX wants. It transposes an input as it runs instead.
Graph view_with_own_layouts(OpenModel model, const std::vector<ValueId>& learned) {
  const Graph stored = model.stored.graph;
  for (const ValueId id : learned) {
    model.stored.graph.values[id].data = {};
    model.stored.graph.main().inputs.push_back(id);
  }
  Graph view = whole_onnx_view(model, "cannot be trained");
  const std::vector<ValueId> own = named_alike(view, stored, learned);
  for (size_t i = 0; i < own.size(); ++i) view.values[own[i]].set_data(stored.values[learned[i]].data);
  view.main().inputs = view.feeds();
  return view;
}

}  // namespace

Extracted::Extracted(OpenModel source, Graph view, const std::vector<ValueId>& learned, bool freeze_statistics)
    : GraphModule("Extracted", std::move(view), learned, freeze_statistics), source_(std::move(source)) {}

OpenModel Extracted::model() const {
  OpenModel model = source_;
  for (Value& value : model.stored.graph.values) {
    if (const ParameterPtr own = value.data ? parameter(value.name) : nullptr) value.set_data(own->tensor());
  }
  return model;
}

ModulePtr extract(const Model& model, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
                  const ExtractOptions& options) {
  const Recipe recipe{.input_shape = options.input_shape, .outputs = outputs};
  OpenModel source = open_model(model, recipe);
  require_float(source);
  const std::vector<Path> files = source.stored.files;
  source = with_interface(std::move(source), recipe);
  source.stored.files = files;

  Graph& graph = source.stored.graph;
  const bool is_onnx = source.format->is_onnx();
  if (is_onnx) graph = onnx_format::infer_shapes(std::move(graph));
  graph = start_at(std::move(graph), inputs);
  graph = is_onnx ? onnx_format::for_training(as_written(source), source.checkpoint)
                  : tflite_format::prepare(std::move(graph));
  const std::vector<ValueId> learned = learned_constants(graph, *source.format);
  Graph view = is_onnx ? onnx_format::with_float32_ends(graph) : view_with_own_layouts(source, learned);
  view = tidy(onnx_format::raise_opset(std::move(view), training::kOpset));
  const std::vector<ValueId> parameters = named_alike(view, graph, learned);
  return std::make_shared<Extracted>(std::move(source), std::move(view), parameters, options.freeze_statistics);
}

}  // namespace bitwright::nn
