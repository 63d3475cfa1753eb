#include <algorithm>

#include "bitwright/base/spill.h"
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/numerics/halves.h"

namespace bitwright::onnx_format {
namespace {

/// Whether the node may need exactly the types that it has.
bool is_fixed(const Node& node) { return node.is("BitCast") || (!node.domain.empty() && node.domain != kMicrosoft); }

/// Whether it may produce halves that cannot be seen here, and so would meet widened ones.
bool hides_halves(const Graph& graph, const Node& node) {
  const bool container = node.op.find("Sequence") != std::string::npos || node.op.starts_with("Optional");
  if (!is_fixed(node) && !container) return false;
  const auto half = [&](ValueId id) { return id != kNone && is_half(graph.values[id].dtype); };
  const auto untyped = [&](ValueId id) { return id != kNone && graph.values[id].dtype == DType::Unknown; };
  return (std::ranges::any_of(node.inputs, half) && std::ranges::any_of(node.outputs, untyped)) ||
         (container && std::ranges::any_of(node.inputs, untyped) && std::ranges::any_of(node.outputs, half));
}

/// The values that must stay as they are.
std::vector<bool> fixed_values(const Graph& graph) {
  std::vector<bool> fixed(graph.values.size());
  const auto mark = [&](const std::vector<ValueId>& ids) {
    for (const ValueId id : ids) {
      if (id != kNone) fixed[id] = true;
    }
  };
  mark(graph.main().inputs);
  mark(graph.main().outputs);
  for (const Node& node : graph.nodes) {
    if (!is_fixed(node)) continue;
    mark(node.inputs);
    mark(node.outputs);
  }
  return fixed;
}

Tensor widened(const Tensor& halves) { return spilled(cast_floats(halves, DType::Float32)); }

void widen_attributes(Node& node) {
  for (auto& [key, attribute] : node.attributes) {
    if (auto* tensor = std::get_if<Tensor>(&attribute); tensor != nullptr && is_half(tensor->dtype())) {
      *tensor = widened(*tensor);
    }
    const bool names_a_type = key == "to" || key == "dtype" || key == "output_dtype" || key == "output_datatype";
    auto* type = names_a_type ? std::get_if<int64_t>(&attribute) : nullptr;
    if (type != nullptr && is_half(dtype_of_onnx(static_cast<int>(*type)))) *type = onnx_type(DType::Float32);
  }
}

/// For each value, the one that stands for it between the Casts: itself, or a float32 twin if it is a fixed half.
std::vector<ValueId> widen_values(Builder& builder) {
  Graph& graph = builder.graph();
  const std::vector<bool> fixed = fixed_values(graph);
  std::vector<ValueId> wide(fixed.size());
  for (ValueId id = 0; id < std::ssize(wide); ++id) {
    wide[id] = id;
    if (!is_half(graph.values[id].dtype)) continue;
    builder.enter(graph.values[id].body);
    if (fixed[id]) wide[id] = builder.add_like(id, "_float32");
    if (const Tensor* data = graph.constant(id)) graph.values[wide[id]].set_data(widened(*data));
    graph.values[wide[id]].dtype = DType::Float32;
  }
  return wide;
}

void add_cast(Builder& builder, ValueId from, ValueId to) {
  const Value& result = builder.graph().values[to];
  builder.enter(result.body);
  builder.add(
      Node{.op = "Cast", .inputs = {from}, .outputs = {to}, .attributes = {{"to", int64_t{onnx_type(result.dtype)}}}});
}

}  // namespace

Graph widen_halves(Graph graph) {
  const auto casts_to_half = [](const Node& node) {
    return node.is("Cast") && is_half(dtype_of_onnx(static_cast<int>(node.get<int64_t>("to"))));
  };
  if (std::ranges::none_of(graph.values, is_half, &Value::dtype) && std::ranges::none_of(graph.nodes, casts_to_half)) {
    return graph;
  }
  graph = infer_shapes(std::move(graph));
  if (std::ranges::any_of(graph.nodes, [&](const Node& node) { return hides_halves(graph, node); })) return graph;

  Builder builder(graph);
  const std::vector<ValueId> wide = widen_values(builder);
  const auto redirect = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) id = id == kNone ? kNone : wide[id];
  };
  for (Node& node : graph.nodes) {
    if (is_fixed(node)) continue;
    redirect(node.inputs);
    redirect(node.outputs);
    widen_attributes(node);
  }
  std::vector<bool> twin_is_given(graph.values.size());
  for (size_t body = 1; body < graph.bodies.size(); ++body) {
    redirect(graph.bodies[body].inputs);
    redirect(graph.bodies[body].outputs);
    for (const ValueId id : graph.bodies[body].inputs) twin_is_given[id] = true;
  }

  const Uses uses(graph);
  for (ValueId id = 0; id < std::ssize(wide); ++id) {
    if (wide[id] == id || graph.constant(id) != nullptr) continue;
    if (twin_is_given[wide[id]] || uses.producer(wide[id]) != kNone) {
      add_cast(builder, wide[id], id);
    } else {
      add_cast(builder, id, wide[id]);
    }
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
