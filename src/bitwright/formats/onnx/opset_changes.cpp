// Most new versions of an op only accept more. The others are rows of kChanges.
//
// libonnx's converter is not used: it changes what Upsample, Resize and Softmax compute, and drops functions and
// metadata on its way through its own IR.
#include "bitwright/formats/onnx/opset_changes.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright::onnx_format {
namespace {

using Integers = std::vector<int64_t>;
using Floats = std::vector<float>;

/// The node being raised, outside its graph's table so that nodes can be added around it.
struct Edit {
  Node node;
  Builder& builder;
  const Graph& inferred;  ///< The graph before any edit, with its shapes.
  const Uses& uses;
  int64_t target;
  ConstantsAs constants;

  [[noreturn]] void refuse(std::string_view cause) const {
    throw error("node '{}' ({}) cannot be raised to opset {}: {}; export the model with that opset",
                builder.graph().label(node).name, node.op, target, cause);
  }

  template <class T>
  T get(std::string_view key, T otherwise = {}) const {
    if (node.find<Opaque>(key) != nullptr) refuse(fmt::format("its '{}' is set by the function's caller", key));
    return node.get<T>(key, std::move(otherwise));
  }

  const Value& input(size_t index) const {
    const ValueId id = node.input(index);
    if (id == kNone) refuse("an input is missing");
    return id < std::ssize(inferred.values) ? inferred.values[id] : builder.graph().values[id];
  }

  void set_input(size_t index, ValueId id) {
    if (node.inputs.size() <= index) node.inputs.resize(index + 1, kNone);
    node.inputs[index] = id;
  }

  ValueId constant(std::string_view role, Tensor data) {
    if (constants == ConstantsAs::Nodes) return builder.op("Constant", {}, {{"value", std::move(data)}});
    return builder.constant(fmt::format("{}_{}", builder.graph().label(node).name, role), std::move(data));
  }

  /// In the type of the first input.
  ValueId real_constant(std::string_view role, const Tensor& data) {
    const DType dtype = input(0).dtype;
    if (dtype != DType::Unknown) return constant(role, data.cast(dtype));
    const ValueId id = constant(role, data);
    return target >= 15 ? builder.op("CastLike", {id, node.inputs[0]}) : id;
  }

  /// Does nothing if the attribute is absent or empty.
  void attribute_to_input(std::string_view key, size_t index) {
    if (const auto* reference = node.find<Opaque>(key)) {
      std::optional<Node> source = constant_node_for(*reference);
      if (!source || target < 12) refuse(fmt::format("its '{}' is set by the function's caller", key));
      source->outputs = {builder.add(Value{.name = std::string(key)})};
      set_input(index, source->outputs[0]);
      builder.add(std::move(*source));
    } else if (const auto* integers = node.find<Integers>(key); integers != nullptr && !integers->empty()) {
      set_input(index, constant(key, Tensor::list(*integers)));
    } else if (const auto* reals = node.find<Floats>(key)) {
      set_input(index, constant(key, Tensor::list(*reals)));
    } else if (const auto* real = node.find<float>(key)) {
      set_input(index, real_constant(key, Tensor::scalar(*real)));
    }
    node.erase(key);
  }

  /// op(x) becomes Reshape(op(Flatten(x, axis)), Shape(x)).
  void work_on_matrix(int64_t axis) {
    const ValueId x = node.inputs.at(0);
    const ValueId y = node.outputs[0];
    node.inputs[0] = builder.op("Flatten", {x}, {{"axis", axis}});
    node.outputs[0] = builder.add(Value{.name = builder.graph().values[y].name + "_matrix"});
    builder.add(Node{.op = "Reshape", .inputs = {node.outputs[0], builder.op("Shape", {x})}, .outputs = {y}});
  }
};

void axes_to_input(Edit& e) { e.attribute_to_input("axes", 1); }
void split_to_input(Edit& e) { e.attribute_to_input("split", 1); }
void scales_to_input(Edit& e) { e.attribute_to_input("scales", 1); }
void rename_scatter(Edit& e) { e.node.op = "ScatterElements"; }
void rename_dynamic_slice(Edit& e) { e.node.op = "Slice"; }
void no_successor(Edit& e) { e.refuse("the op was withdrawn or redefined"); }

void slice_10(Edit& e) {
  if (e.node.attributes.empty()) return;  // It was a DynamicSlice.
  e.attribute_to_input("starts", 1);
  e.attribute_to_input("ends", 2);
  e.attribute_to_input("axes", 3);
}

void top_k_10(Edit& e) {
  e.set_input(1, e.constant("k", Tensor::list(Integers{e.get<int64_t>("k")})));
  e.node.erase("k");
}

void clip_11(Edit& e) {
  e.attribute_to_input("min", 1);
  e.attribute_to_input("max", 2);
}

void pad_11(Edit& e) {
  e.attribute_to_input("pads", 1);
  if (e.get<float>("value") == 0) e.node.erase("value");
  e.attribute_to_input("value", 2);
}

void dropout_10(Edit& e) {
  if (e.node.outputs.size() < 2 || e.node.outputs[1] == kNone) return;
  if (e.uses.used(e.node.outputs[1])) e.refuse("its mask is used, and masks became boolean");
  e.builder.graph().values[e.node.outputs[1]].dtype = DType::Bool;
}

void dropout_12(Edit& e) {
  if (const auto* ratio = e.node.find<float>("ratio")) e.set_input(1, e.constant("ratio", Tensor::scalar(*ratio)));
  e.node.erase("ratio");
}

/// Without `spatial`, each position has its own statistics: it is a channel of the flattened input.
void batch_norm_9(Edit& e) {
  const bool per_position = e.get<int64_t>("spatial", 1) == 0 && e.input(1).rank() != 1;
  e.node.erase("spatial");
  if (!per_position) return;
  const ValueId flat = e.constant("shape", Tensor::list(Integers{-1}));
  for (size_t i = 1; i < e.node.inputs.size(); ++i)
    e.node.inputs[i] = e.builder.op("Reshape", {e.node.inputs[i], flat});
  e.work_on_matrix(1);
}

void batch_norm_14(Edit& e) {
  std::erase(e.node.outputs, kNone);
  if (e.node.outputs.size() > 1) e.refuse("it is in training mode");
}

void upsample_10(Edit& e) {
  e.node.op = "Resize";
  if (e.get<std::string>("mode") == "bilinear") e.node.set("mode", "linear");
  if (e.target >= 11 && e.get<std::string>("mode", "nearest") == "nearest") e.node.set("nearest_mode", "floor");
}

/// Resize-10 rounds down on the axes that grow and up on those that shrink.
void resize_11(Edit& e) {
  const Tensor known = e.input(1).data;
  ValueId scales = e.node.inputs[1];
  const ValueId roi = e.target >= 13 ? kNone : e.constant("roi", Tensor::list(Floats{}));
  e.node.set("coordinate_transformation_mode", "asymmetric");
  if (e.get<std::string>("mode", "nearest") == "nearest" && e.node.find<std::string>("nearest_mode") == nullptr) {
    const Floats factors = known ? known.to_vector<float>() : Floats{};
    const bool may_grow = !known || std::ranges::any_of(factors, [](float factor) { return factor > 1; });
    const bool may_shrink = !known || std::ranges::any_of(factors, [](float factor) { return factor < 1; });
    e.node.set("nearest_mode", may_shrink ? "ceil" : "floor");
    if (may_grow && may_shrink) {
      const ValueId one = e.constant("one", Tensor::scalar(1.0F));
      const ValueId shrinking = e.builder.op("Min", {scales, one});
      e.node.inputs[0] = e.builder.op("Resize", {e.node.inputs[0], roi, shrinking}, e.node.attributes);
      scales = e.builder.op("Max", {scales, one});
      e.node.set("nearest_mode", "floor");
    }
  }
  e.node.inputs = {e.node.inputs[0], roi, scales};
}

void resize_13(Edit& e) {
  if (e.node.input(3) != kNone) e.node.inputs[2] = kNone;  // Sizes came with a placeholder for the scales.
  if (e.get<std::string>("coordinate_transformation_mode") != "tf_half_pixel_for_nn") return;
  if (e.get<std::string>("mode", "nearest") != "nearest" || e.get<std::string>("nearest_mode") != "floor") {
    e.refuse("tf_half_pixel_for_nn was withdrawn");
  }
  e.node.set("coordinate_transformation_mode", "half_pixel");
  e.node.set("nearest_mode", "round_prefer_ceil");
}

/// Before opset 13 these ops work on all the axes from `axis` on, taken together.
void softmax_13(Edit& e) {
  const auto axis = e.get<int64_t>("axis", 1);
  const Dims dims = e.input(0).shape.value_or(Dims{});
  const int64_t first = axis < 0 ? axis + std::ssize(dims) : axis;
  const bool is_one_axis =
      axis == -1 || (first >= 0 && first < std::ssize(dims) &&
                     std::all_of(dims.begin() + first + 1, dims.end(), [](const Dim& dim) { return dim.size == 1; }));
  e.node.set("axis", is_one_axis ? axis : int64_t{1});
  if (!is_one_axis) e.work_on_matrix(axis);
}

void roi_align_16(Edit& e) { e.node.set("coordinate_transformation_mode", "output_half_pixel"); }

void split_18(Edit& e) {
  if (e.node.input(1) != kNone) return;
  e.node.inputs.resize(1, kNone);
  e.node.set("num_outputs", static_cast<int64_t>(e.node.outputs.size()));
}

void grid_sample_20(Edit& e) {
  const auto mode = e.get<std::string>("mode");
  if (mode.starts_with("bi")) e.node.set("mode", mode.substr(2));
}

void dft_20(Edit& e) {
  e.set_input(2, e.constant("axis", Tensor::scalar(e.get<int64_t>("axis", 1))));
  e.node.erase("axis");
}

/// Scale and bias went from one for each group to one for each channel.
void group_norm_21(Edit& e) {
  const auto groups = e.get<int64_t>("num_groups");
  const int64_t channels = e.input(0).rank() >= 2 ? (*e.input(0).shape)[1].size : -1;
  if (groups <= 0 || channels < groups) e.refuse("its number of channels is not known");
  const ValueId column = e.constant("column", Tensor::list(Integers{groups, 1}));
  const ValueId matrix = e.constant("matrix", Tensor::list(Integers{groups, channels / groups}));
  const ValueId row = e.constant("row", Tensor::list(Integers{channels}));
  for (size_t i = 1; i < e.node.inputs.size(); ++i) {
    const ValueId repeated = e.builder.op("Expand", {e.builder.op("Reshape", {e.node.inputs[i], column}), matrix});
    e.node.inputs[i] = e.builder.op("Reshape", {repeated, row});
  }
}

void become_scale_and_shift(Edit& e, float scale, const Tensor& shift) {
  const ValueId factor = e.real_constant("scale", Tensor::scalar(scale));
  const ValueId term = e.real_constant("shift", shift);
  e.node.inputs = {e.builder.op("Mul", {e.node.inputs[0], factor}), term};
  e.node.op = "Add";
  e.node.attributes.clear();
}

void affine_10(Edit& e) { become_scale_and_shift(e, e.get<float>("alpha", 1), Tensor::scalar(e.get<float>("beta"))); }

void image_scaler_10(Edit& e) {
  const auto bias = e.get<Floats>("bias", {0});
  become_scale_and_shift(e, e.get<float>("scale", 1), Tensor({std::ssize(bias), 1, 1}, bias));
}

struct Change {
  int64_t opset;
  std::string_view op;
  void (*apply)(Edit&);
};

// In the order of the opsets, as a node may pass through several.
constexpr Change kChanges[] = {
    {9, "BatchNormalization", batch_norm_9},
    {9, "MeanVarianceNormalization", no_successor},
    {9, "Scan", no_successor},
    {9, "Upsample", scales_to_input},
    {10, "Affine", affine_10},
    {10, "Crop", no_successor},
    {10, "Dropout", dropout_10},
    {10, "DynamicSlice", rename_dynamic_slice},
    {10, "ImageScaler", image_scaler_10},
    {10, "ParametricSoftplus", no_successor},
    {10, "Scale", no_successor},
    {10, "ScaledTanh", no_successor},
    {10, "Slice", slice_10},
    {10, "TopK", top_k_10},
    {10, "Upsample", upsample_10},
    {11, "Clip", clip_11},
    {11, "Pad", pad_11},
    {11, "Resize", resize_11},
    {11, "Scatter", rename_scatter},
    {12, "Dropout", dropout_12},
    {13, "Hardmax", softmax_13},
    {13, "LogSoftmax", softmax_13},
    {13, "ReduceSum", axes_to_input},
    {13, "Resize", resize_13},
    {13, "Softmax", softmax_13},
    {13, "Split", split_to_input},
    {13, "Squeeze", axes_to_input},
    {13, "Unsqueeze", axes_to_input},
    {14, "BatchNormalization", batch_norm_14},
    {16, "RoiAlign", roi_align_16},
    {18, "ReduceL1", axes_to_input},
    {18, "ReduceL2", axes_to_input},
    {18, "ReduceLogSum", axes_to_input},
    {18, "ReduceLogSumExp", axes_to_input},
    {18, "ReduceMax", axes_to_input},
    {18, "ReduceMean", axes_to_input},
    {18, "ReduceMin", axes_to_input},
    {18, "ReduceProd", axes_to_input},
    {18, "ReduceSumSquare", axes_to_input},
    {18, "Split", split_18},
    {20, "DFT", dft_20},
    {20, "GridSample", grid_sample_20},
    {21, "GroupNormalization", group_norm_21},
};

}  // namespace

Graph apply_opset_changes(Graph graph, int64_t from, int64_t to, ConstantsAs constants) {
  const auto applies = [&](const Change& change, const Node& node) {
    return from < change.opset && change.opset <= to && node.is(change.op);
  };
  std::vector<NodeId> changing;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const auto applies_here = [&](const Change& change) { return applies(change, graph.nodes[id]); };
    if (std::ranges::any_of(kChanges, applies_here)) changing.push_back(id);
  }
  if (changing.empty()) return sorted(std::move(graph));

  Graph inferred = infer_shapes(graph);
  inline_constants(inferred);
  const Uses uses(graph);
  Builder builder(graph);
  for (const NodeId id : changing) {
    Edit edit{graph.nodes[id], builder, inferred, uses, to, constants};
    if (edit.node.input(0) == kNone && !edit.node.is("Scan")) edit.refuse("it has no input");
    if (edit.node.outputs.empty() || edit.node.outputs[0] == kNone) edit.refuse("it has no output");
    builder.enter(edit.node.body);
    for (const Change& change : kChanges) {
      if (applies(change, edit.node)) change.apply(edit);
    }
    graph.nodes[id] = std::move(edit.node);
  }
  return sorted(std::move(graph));
}

}  // namespace bitwright::onnx_format
