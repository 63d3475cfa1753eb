#include "bitwright/algorithms/prepare_onnx.h"

#include <algorithm>

#include "bitwright/algorithms/fold_constants.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/opset.h"
#include "bitwright/formats/onnx/rewrites.h"
#include "bitwright/formats/onnx/runnable.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/ir/split_constants.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// The oldest opset whose ops the rewrites understand.
constexpr int64_t kLeastOpset = 13;

/// The part of the graph that the runtime can load, returning the values of the main body that have no type.
Graph untyped_part(const Graph& graph) {
  Graph part = onnx_format::runnable_part(graph);
  const Uses uses(part);
  part.main().outputs.clear();
  for (ValueId id = 0; id < std::ssize(part.values); ++id) {
    const Value& value = part.values[id];
    if (value.dtype == DType::Unknown && value.body == kMainBody && uses.producer(id) != kNone && uses.used(id)) {
      part.main().outputs.push_back(id);
    }
  }
  return tidy(std::move(part));
}

/// The runtime knows ops that libonnx does not: its own, and those of newer opsets.
Graph with_types_from_runtime(Graph graph) {
  const Graph part = untyped_part(graph);
  if (part.main().outputs.empty()) return graph;
  require_onnxruntime();
  std::vector<Value> found;
  try {
    found = Session(part, {.optimise = false}).outputs();
  } catch (const Error&) {
    return graph;  // Values without a type are not quantized, and running the model reports what is wrong with it.
  }
  for (size_t i = 0; i < found.size(); ++i) {
    Value& value = graph.values[part.main().outputs[i]];
    value.dtype = found[i].dtype;
    if (!value.shape) value.shape = found[i].shape;
  }
  return onnx_format::infer_shapes(std::move(graph));
}

}  // namespace

Graph simplify_onnx(Graph graph, int64_t opset, std::vector<std::string>& notes, const Workers& workers) {
  const int64_t wanted = std::max(opset, kLeastOpset);
  const int64_t stored = graph.opsets.try_emplace("", wanted).first->second;
  if (stored < wanted) {
    graph = onnx_format::raise_opset(std::move(graph), wanted);
    notes.push_back(fmt::format("raised the opset from {} to {}", stored, graph.opsets.at("")));
  }
  graph = onnx_format::normalise(std::move(graph));
  graph = fold_constants(std::move(graph), workers);
  graph = with_types_from_runtime(std::move(graph));
  workers.poll();
  return graph;
}

Graph prepare_onnx(Graph graph, int64_t opset, std::vector<std::string>& notes, const Workers& workers) {
  return split_shared_constants(onnx_format::fold_into_layers(simplify_onnx(std::move(graph), opset, notes, workers)));
}

}  // namespace bitwright
