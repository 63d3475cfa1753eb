#include <array>

#include "bitwright/base/spill.h"
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/ir/split_constants.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

/// `count` elements of the last axis, from `first` on.
Tensor columns(const Tensor& tensor, int64_t first, int64_t count) {
  const std::span<const float> all = tensor.values<float>();
  Shape shape = tensor.shape();
  std::vector<float> part;
  for (int64_t row = first; row < tensor.size(); row += shape.back()) {
    std::ranges::copy(all.subspan(row, count), std::back_inserter(part));
  }
  shape.back() = count;
  set_aside(tensor);
  return spilled({shape, std::move(part)});
}

/// Writes the nodes that take the place of one. Selectors that match it match them too.
class Unpacker {
 public:
  Unpacker(Builder& builder, NodeId id)
      : builder_(builder), graph_(builder.graph()), id_(id), old_(graph_.nodes[id]), label_(graph_.label(old_)) {
    builder.enter(old_.body);
  }

  void attention() {
    enum : uint8_t { Input, Weight, Bias, Mask, Past, AttentionBias, PastLength };
    const Shape sizes = projection_sizes(old_.input(Weight), old_.input(Bias));
    if (sizes.empty() || !has_plain_mask(old_.input(Input), old_.input(Mask)) || old_.input(PastLength) != kNone ||
        old_.get<int64_t>("do_rotary") != 0 || old_.get<int64_t>("past_present_share_buffer") != 0) {
      return;
    }
    Node heads = successor("MultiHeadAttention");
    int64_t first = 0;
    for (const std::string part : {"query", "key", "value"}) {
      const int64_t count = sizes[heads.inputs.size()];
      const auto share = [&](ValueId whole) {
        return builder_.constant(graph_.values[whole].name + "_" + part,
                                 columns(graph_.values[whole].data, first, count));
      };
      ValueId rows = op("MatMul", part, {old_.inputs[Input], share(old_.inputs[Weight])});
      if (old_.input(Bias) != kNone) rows = op("Add", part + "_bias", {rows, share(old_.inputs[Bias])});
      heads.inputs.push_back(rows);
      first += count;
    }
    heads.inputs.insert(heads.inputs.end(), {kNone, old_.input(Mask), old_.input(AttentionBias)});
    std::erase_if(heads.attributes, [](const auto& attribute) {
      constexpr std::array kShared{"mask_filter_value", "num_heads", "scale", "unidirectional"};
      return std::ranges::count(kShared, attribute.first) == 0;
    });
    split_cache(heads, old_.input(Past), output(1));
    while (heads.inputs.back() == kNone) heads.inputs.pop_back();
    graph_.nodes[id_] = std::move(heads);
  }

  void embedding(const Uses& uses) {
    enum : uint8_t { Ids, Segments, WordTable, PositionTable, SegmentTable, Gain, Offset, Mask, Positions };
    const bool counts = output(1) != kNone && uses.used(output(1));
    const bool has_segments = old_.input(Segments) != kNone;
    if (graph_.float_constant(old_.input(WordTable)) == nullptr || old_.input(PositionTable) == kNone ||
        has_segments != (old_.input(SegmentTable) != kNone) || (counts && old_.input(Mask) == kNone)) {
      return;
    }
    ValueId rows = op("Gather", "words", {old_.inputs[WordTable], old_.inputs[Ids]});
    if (has_segments) {
      rows = op("Add", "sum", {rows, op("Gather", "segments", {old_.inputs[SegmentTable], old_.inputs[Segments]})});
    }
    const ValueId positions = old_.input(Positions) != kNone
                                  ? op("Gather", "positions", {old_.inputs[PositionTable], old_.inputs[Positions]})
                                  : first_rows(old_.inputs[PositionTable], old_.inputs[Ids]);
    if (counts) add("lengths", {"ReduceSum", {old_.inputs[Mask], list(1)}, {output(1)}, {{"keepdims", int64_t{0}}}});
    Node norm = successor("SkipLayerNormalization");
    norm.inputs = {rows, positions, old_.input(Gain), old_.input(Offset)};
    norm.erase("mask_index_type");
    if (output(2) != kNone) norm.outputs.insert(norm.outputs.end(), {kNone, kNone, output(2)});
    graph_.nodes[id_] = std::move(norm);
  }

 private:
  ValueId output(size_t index) const { return index < old_.outputs.size() ? old_.outputs[index] : kNone; }
  ValueId list(int64_t number) { return builder_.constant("index", Tensor::list(Shape{number})); }
  ValueId value(const std::string& part) { return builder_.add(Value{label_.name + "/" + part + "_output"}); }

  ValueId add(const std::string& part, Node node) {
    node.name = label_.name + "/" + part;
    node.absorbed = {label_};
    return graph_.nodes[builder_.add(std::move(node))].outputs[0];
  }

  ValueId op(const std::string& type, const std::string& part, std::vector<ValueId> inputs) {
    return add(part, {type, std::move(inputs), {value(part)}});
  }

  /// The node that keeps the name, the attributes and the first output.
  Node successor(const std::string& type) const {
    Node node = old_;
    node.op = type;
    node.inputs.clear();
    node.outputs.resize(1);
    node.absorbed.push_back(label_);
    return node;
  }

  /// The columns of the query, the key and the value; empty unless the weight and the bias are constants that fit.
  Shape projection_sizes(ValueId weight, ValueId bias) const {
    const Tensor* matrix = graph_.float_constant(weight);
    if (matrix == nullptr || matrix->rank() != 2) return {};
    const int64_t width = matrix->shape()[1];
    const Tensor* row = graph_.float_constant(bias);
    if (bias != kNone && (row == nullptr || row->shape() != Shape{width})) return {};
    Shape sizes = old_.get("qkv_hidden_sizes", Shape(3, width / 3));
    const bool fit = sizes.size() == 3 && std::ranges::min(sizes) > 0 && std::ranges::max(sizes) < width &&
                     sizes[0] + sizes[1] + sizes[2] == width;
    return fit ? sizes : Shape{};
  }

  /// Whether the mask is absent, a length for each text, or a flag for each key.
  bool has_plain_mask(ValueId input, ValueId mask) const {
    if (mask == kNone) return true;
    const Dims dims = graph_.values[mask].shape.value_or(Dims{});
    if (dims.size() != 1) return (dims.size() == 2 && dims[1].size != 1) || dims.size() == 3;
    const bool is_known = dims[0].size >= 0 || !dims[0].name.empty();
    return is_known && graph_.values[input].rank() == 3 && graph_.values[input].shape.value()[0] == dims[0];
  }

  /// Attention stacks the cache's keys and values along a first axis.
  void split_cache(Node& heads, ValueId past, ValueId present) {
    Node stack{"Concat", {}, {present}, {{"axis", int64_t{0}}}};
    int64_t index = 0;
    for (const std::string part : {"key", "value"}) {
      if (past != kNone) {
        heads.inputs.push_back(
            op("Gather", "past_" + part, {past, builder_.constant("index", Tensor::scalar(index++))}));
      }
      if (present == kNone) continue;
      heads.outputs.push_back(value("present_" + part));
      stack.inputs.push_back(op("Unsqueeze", "stacked_" + part, {heads.outputs.back(), list(0)}));
    }
    if (present != kNone) add("present", std::move(stack));
  }

  /// A row of the table for each token.
  ValueId first_rows(ValueId table, ValueId ids) {
    const ValueId length = op("Gather", "length", {op("Shape", "shape", {ids}), list(1)});
    return op("Slice", "positions", {table, list(0), length, list(0)});
  }

  Builder& builder_;
  Graph& graph_;
  NodeId id_;
  Node old_;
  Label label_;
};

bool hides_weights(const Node& node) {
  return fused_op(node) != nullptr && (node.op == "Attention" || node.op == "EmbedLayerNormalization") &&
         node.input(0) != kNone && !node.outputs.empty();
}

}  // namespace

Graph unpack_fused_layers(Graph graph) {
  if (std::ranges::none_of(graph.nodes, hides_weights)) return graph;
  const Uses uses(graph);
  Builder builder(graph);
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    if (!hides_weights(graph.nodes[id])) continue;
    Unpacker unpacker(builder, id);
    if (graph.nodes[id].op == "Attention") {
      unpacker.attention();
    } else {
      unpacker.embedding(uses);
    }
  }
  return split_shared_constants(infer_shapes(tidy(std::move(graph))));
}

}  // namespace bitwright::onnx_format
