#include "bitwright/train/ops.h"

#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/runtime/training_kernels.h"

namespace bitwright::training {
namespace {

/// Standard nodes whose outputs have the types and shapes of those of one of these ops.
std::vector<Node> stand_ins(const Node& node) {
  std::vector<Node> nodes;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const bool is_statistic = node.op == "BatchNorm" && i > 0;
    nodes.push_back({.op = "Identity", .inputs = {node.inputs[is_statistic ? 1 : 0]}, .outputs = {node.outputs[i]}});
    if (node.op == "Extremes") {
      nodes.back().op = "ReduceMax";
      nodes.back().set("keepdims", int64_t{0});
    }
    nodes.back().body = node.body;
  }
  return nodes;
}

}  // namespace

Term fake_quantize(Term x, Term scale, Term zero, const Grid& grid, Term seed) {
  const Attributes attributes{{"lowest", grid.codes.min},
                              {"highest", grid.codes.max},
                              {"axis", int64_t{grid.axis}},
                              {"min", grid.clamp.min},
                              {"max", grid.clamp.max}};
  // The kernel takes a negative seed for none.
  const Term own_seed = seed ? seed : x.constant(Tensor::scalar<int64_t>(-1));
  return op_with_outputs(1, "FakeQuantize", {x, scale, zero, own_seed}, attributes, kTrainingDomain)[0];
}

std::pair<Term, Term> extremes(Term x) {
  const std::vector<Term> ends = op_with_outputs(2, "Extremes", {x}, {}, kTrainingDomain);
  return {ends[0], ends[1]};
}

Normalised batch_norm(Term x, Term gain, Term offset, float epsilon) {
  const auto results = op_with_outputs(3, "BatchNorm", {x, gain, offset}, {{"epsilon", epsilon}}, kTrainingDomain);
  return {results[0], results[1], results[2]};
}

Term dropout(Term x, float rate, Term seed) {
  return op_with_outputs(1, "Dropout", {x, seed}, {{"rate", rate}}, kTrainingDomain)[0];
}

Term detach(Term x) { return op_with_outputs(1, "Detach", {x}, {}, kTrainingDomain)[0]; }

Graph with_shapes(Graph graph) {
  Graph standard = graph;
  standard.nodes.clear();
  for (const Node& node : graph.nodes) {
    std::ranges::move(node.domain == kTrainingDomain ? stand_ins(node) : std::vector{node},
                      std::back_inserter(standard.nodes));
  }
  graph.values = onnx_format::infer_shapes(std::move(standard)).values;
  return graph;
}

}  // namespace bitwright::training
