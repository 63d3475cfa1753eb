#include "bitwright/formats/tflite/prepare.h"

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/dense_products.h"
#include "bitwright/formats/tflite/folds.h"
#include "bitwright/formats/tflite/record.h"
#include "bitwright/formats/tflite/sparse.h"
#include "bitwright/formats/tflite/traits.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/split_constants.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright::tflite_format {
namespace {

bool is_circle(const Graph& graph) {
  const Record model = unpack(graph.extra);
  return model.get<std::string>("identifier") == schema_of(Dialect::Circle).identifier;
}

void widen_constants(Graph& graph) {
  for (Node& node : graph.nodes) {
    const Tensor* half = node.is("DEQUANTIZE") ? graph.constant(node.input(0)) : nullptr;
    if (half == nullptr || !is_float(half->dtype())) continue;
    graph.values[node.outputs.at(0)].set_data(half->cast(DType::Float32));
    node.remove();
  }
}

void fuse_clamps(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    // The other ops with this option ignore it, or refuse all but NONE.
    const bool fuses = node.is("CONV_2D") || node.is("DEPTHWISE_CONV_2D") || node.is("FULLY_CONNECTED") ||
                       node.is("ADD") || node.is("SUB") || node.is("MUL");
    if (!fuses || node.get<int64_t>(kFused, -1) != 0 || node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
    const NodeId next = uses.only_reader(node.outputs[0]);
    if (next == kNone || activation_code(graph.nodes[next]) == 0) continue;
    Node& clamp = graph.nodes[next];
    node.set(kFused, activation_code(clamp));
    node.absorbed.push_back(graph.label(node));
    node.absorbed.push_back(graph.label(clamp));
    node.outputs = clamp.outputs;
    clamp.remove();
  }
}

void add_intermediates(Graph& graph) {
  constexpr int64_t kIntermediates = 5;
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    if (!node.is("UNIDIRECTIONAL_SEQUENCE_LSTM") || node.outputs.size() != 1) continue;
    builder.enter(node.body);
    for (int i = 0; i < kIntermediates; ++i) {
      const std::string name = fmt::format("{}_inner{}", graph.label(node).name, i);
      node.outputs.push_back(builder.add(Value{.name = name, .dtype = DType::Float32, .shape = to_dims({0})}));
    }
    node.set("intermediates", kIntermediates);
  }
}

}  // namespace

Graph prepare(Graph graph) {
  graph = densified(std::move(graph));
  widen_constants(graph);
  fold_moved_constants(graph);
  fold_into_convolutions(graph);
  // onert's FULLY_CONNECTED flattens its output whatever keep_num_dims says.
  if (!is_circle(graph)) products_as_dense_layers(graph);
  fuse_clamps(graph);
  add_intermediates(graph);
  for (Value& value : graph.values) value.range.reset();
  return split_shared_constants(tidy(std::move(graph)));
}

Graph with_constant_shapes(Graph graph) {
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    if (!node.is("RESHAPE") || node.input(0) == kNone || node.input(1) == kNone || node.outputs.size() != 1) continue;
    const std::optional<Shape> input = graph.values[node.inputs[0]].static_shape();
    const std::optional<Dims>& output = graph.values[node.outputs[0]].shape;
    if (graph.constant(node.inputs[1]) != nullptr || !input || !output || output->empty()) continue;
    Shape sizes = sizes_of(*output);
    if (std::ranges::count(sizes, -1) > 1 || std::ranges::count(sizes, 0) > 0) continue;
    if (const auto open = std::ranges::find(sizes, -1); open != sizes.end()) {
      *open = 1;
      *open = element_count(*input) / element_count(sizes);
    }
    if (element_count(sizes) != element_count(*input)) continue;
    graph.values[node.outputs[0]].shape = to_dims(sizes);
    builder.enter(node.body);
    node.inputs[1] = builder.constant(graph.label(node).name + "_shape", Tensor::list(sizes).cast(DType::Int32));
  }
  return tidy(std::move(graph));
}

Graph global_pools_as_means(Graph graph, std::vector<std::string>& notes) {
  constexpr int64_t kValid = 1;
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    if (!node.is("AVERAGE_POOL_2D") || node.input(0) == kNone || node.get<int64_t>(kFused) != 0) continue;
    const Shape input = sizes_of(graph.values[node.inputs[0]].shape.value_or(Dims{}));
    if (input.size() != 4 || node.get<int64_t>("padding") != kValid || input[1] != node.get<int64_t>("filter_height") ||
        input[2] != node.get<int64_t>("filter_width")) {
      continue;
    }
    const Label label = graph.label(node);
    builder.enter(node.body);
    const ValueId axes = builder.constant("image_axes", Tensor::list<int32_t>({1, 2}));
    node = {.op = "MEAN",
            .inputs = {node.inputs[0], axes},
            .outputs = node.outputs,
            .attributes = {{"keep_dims", int64_t{1}}},
            .body = node.body,
            .absorbed = {label}};
    notes.push_back(
        fmt::format("the AVERAGE_POOL_2D '{}' became a MEAN, which is more accurate as integers", label.name));
  }
  return graph;
}

}  // namespace bitwright::tflite_format
