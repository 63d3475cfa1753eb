#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/lift_kernels.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/plan/apply.h"

namespace bitwright::onnx_format {
namespace {

class LayerLifter {
 public:
  explicit LayerLifter(Graph& graph) : graph_(graph), in_(graph) {}

  void run() {
    const NodeId count = graph_.node_count();
    for (NodeId id = 0; id < count; ++id) {
      const Node node = graph_.nodes[id];
      if (node.input(0) == kNone || node.input(1) == kNone || node.outputs.empty()) continue;
      if (node.is("Mul")) lift_product(id, node);
      if (node.domain != kMicrosoft) continue;
      if (node.op == "MatMulNBits") lift_packed(id, node);
      if (node.op == "MatMulIntegerToFloat" || node.op == "DynamicQuantizeMatMul") lift_fused(id, node);
      if (node.op == "DynamicQuantizeLSTM") lift_lstm(id, node);
    }
  }

 private:
  ValueId dynamic(ValueId real, BodyId body, bool symmetric = false) {
    const auto [entry, is_new] = dynamic_.try_emplace({real, body, symmetric});
    if (is_new) {
      in_.builder().enter(body);
      entry->second = in_.builder().add_like(real, "_dynamic");
      graph_.values[entry->second].encoding = Encoding{{.symmetric = symmetric, .narrow = symmetric}};
      graph_.values[entry->second].dtype = Scheme{}.type;
      in_.builder().add(conversion(real, entry->second));
    }
    return entry->second;
  }

  /// What one DynamicQuantizeLinear turns into these three, or kNone.
  ValueId dynamic_source(ValueId codes, ValueId scale, ValueId zero_point) const {
    const Node quantize = in_.producer(codes, "DynamicQuantizeLinear");
    return quantize.outputs == std::vector{codes, scale, zero_point} ? quantize.input(0) : kNone;
  }

  /// The same for a QuantizeLinear to int8 whose scale is the largest magnitude of its input over 127.
  ValueId symmetric_source(ValueId codes, ValueId scale, ValueId zero_point) const {
    const Node ratio = in_.producer(scale, "Div");
    const Node peak = in_.producer(in_.producer(ratio.input(0), "Max").input(0), "ReduceMax");
    const ValueId real = in_.producer(peak.input(0), "Abs").input(0);
    const bool matches = in_.producer(codes, "QuantizeLinear").inputs == std::vector{real, scale, zero_point} &&
                         peak.inputs.size() == 1 && peak.find<Shape>("axes") == nullptr &&
                         in_.constant(ratio.input(1)) == Tensor::scalar(127.0F) &&
                         in_.constant(zero_point) == Tensor::scalar(int8_t{0});
    return matches ? real : kNone;
  }

  /// kNone unless they are constants, with a scale per column or filter, or just one.
  ValueId weight(ValueId codes, ValueId scale, ValueId zero_point, bool convolves = false) {
    if (zero_point != kNone && !in_.constant(zero_point)) return kNone;
    const Tensor data = in_.constant(codes);
    const Tensor scales = in_.constant(scale);
    const bool per_filter =
        convolves && scales.rank() >= 2 && scales.rank() + 1 == data.rank() && scales.shape()[0] == scales.size();
    const int axis = data.rank() == 2 ? 1 : -1;
    auto value = KernelReader::encoded(data, scales, in_.constant(zero_point), per_filter ? 0 : axis);
    return value && data.rank() >= 2 ? in_.add(std::move(*value), codes, {scale, zero_point}) : kNone;
  }

  void replace_with_bias(NodeId id, Node product, ValueId bias) {
    if (bias == kNone) return in_.replace(id, std::move(product));
    const Node old = graph_.nodes[id];
    in_.builder().enter(old.body);
    const DType type = is_half(graph_.values[bias].dtype) ? graph_.values[bias].dtype : DType::Float32;
    const ValueId sums = in_.builder().add(Value{graph_.label(old).name + "_product", type});
    product.outputs = {sums};
    in_.builder().add(std::move(product));
    in_.replace(id, {"Add", {sums, bias}});
  }

  /// Cast(integers) * scale, where the integers are a layer's sums or its weights.
  void lift_product(NodeId id, const Node& node) {
    for (const int side : {0, 1}) {
      const ValueId integers = in_.producer(node.inputs[side], "Cast").input(0);
      const ValueId scale = node.inputs[1 - side];
      if (integers == kNone || graph_.values[node.inputs[side]].dtype != DType::Float32) continue;
      if (in_.constant(integers)) return lift_widened(id, integers, scale);
      Node layer = in_.producer(integers, "MatMulInteger");
      if (layer.op.empty()) layer = in_.producer(integers, "ConvInteger");
      const Node scales = in_.producer(scale, "Mul");
      for (const int own : {0, 1}) {
        if (lift_integer(id, layer, scales.input(own), scales.input(1 - own))) return;
      }
    }
  }

  /// Puts a MatMulInteger or a ConvInteger with these scales in the place of node `id`, if they are its own.
  bool lift_integer(NodeId id, Node layer, ValueId input_scale, ValueId weight_scale) {
    const ValueId input = layer.input(0);
    if (input == kNone) return false;
    const bool convolves = layer.op == "ConvInteger";
    const ValueId signed_real = symmetric_source(input, input_scale, layer.input(2));
    const ValueId real = signed_real != kNone ? signed_real : dynamic_source(input, input_scale, layer.input(2));
    if (real == kNone && !(convolves && has_encoding(input, in_.constant(input_scale), layer.input(2)))) return false;
    const ValueId codes = weight(layer.input(1), weight_scale, layer.input(3), convolves);
    if (codes == kNone) return false;
    layer.op = convolves ? "Conv" : "MatMul";
    layer.inputs = {real == kNone ? input : dynamic(real, graph_.nodes[id].body, signed_real != kNone), codes};
    in_.replace(id, std::move(layer));
    return true;
  }

  void lift_widened(NodeId id, ValueId codes, ValueId scale) {
    const Tensor data = in_.constant(codes);
    const Tensor scales = in_.constant(scale);
    const ValueId output = graph_.nodes[id].outputs[0];
    if (data.rank() < 3 || scales.rank() != data.rank() || output == kNone || in_.uses().returned(output)) return;
    const auto axis = std::ranges::find(scales.shape(), scales.size()) - scales.shape().begin();
    const auto value = KernelReader::encoded(data, scales, {}, static_cast<int>(axis));
    if (!value) return;
    graph_.values[output].set_data(data);
    graph_.values[output].encoding = value->encoding;
    graph_.nodes[id].remove();
  }

  void lift_fused(NodeId id, const Node& node) {
    const bool quantizes = node.op == "DynamicQuantizeMatMul";
    ValueId input = node.inputs[0];
    const ValueId real = quantizes ? input : dynamic_source(input, node.input(2), node.input(4));
    if (real == kNone && !has_encoding(input, in_.constant(node.input(2)), node.input(4))) return;
    const ValueId codes = weight(node.inputs[1], node.input(quantizes ? 2 : 3), node.input(quantizes ? 3 : 5));
    if (codes == kNone) return;
    if (real != kNone) input = dynamic(real, node.body);
    replace_with_bias(id, {.op = "MatMul", .inputs = {input, codes}, .name = node.name}, node.input(quantizes ? 4 : 6));
  }

  bool has_encoding(ValueId id, const Tensor& scale, ValueId zero_point) const {
    const std::optional<Encoding>& own = graph_.values[id].encoding;
    if (!own || !scale || (zero_point != kNone && !in_.constant(zero_point))) return false;
    return own->scale == scale.to_vector<float>() &&
           own->zero_point == (zero_point != kNone ? in_.constant(zero_point).to_vector<int64_t>() : Shape{0});
  }

  void lift_packed(NodeId id, const Node& node) {
    // Input 4 reorders the columns.
    if (node.input(4) != kNone || (node.input(3) != kNone && !in_.constant(node.input(3)))) return;
    auto matrix = unpack({node.get<int64_t>("N"), node.get<int64_t>("K"), node.get<int64_t>("bits", 4),
                          node.get<int64_t>("block_size"), in_.constant(node.input(1)), in_.constant(node.input(2)),
                          in_.constant(node.input(3))});
    if (!matrix) return;
    // ONNX's inference does not know the op, whose output has the type of its scales.
    if (node.outputs[0] != kNone) graph_.values[node.outputs[0]].dtype = in_.constant(node.input(2)).dtype();
    const ValueId codes = in_.add(std::move(*matrix), node.inputs[1], {node.input(2), node.input(3)});
    replace_with_bias(id, {"MatMul", {node.inputs[0], codes}, {}, {{"transB", int64_t{1}}}, node.name}, node.input(5));
  }

  /// Scales of [directions] or [directions, gates], on codes of [directions, inputs, gates].
  std::optional<Value> lstm_weight(const Tensor& codes, const Tensor& scale, const Tensor& zero_point) const {
    if (codes.rank() != 3 || bits_of(codes.dtype()) != 8 || scale.dtype() != DType::Float32) return {};
    if (!zero_point || zero_point.size() != scale.size() || scale.size() == 0) return {};
    Value value{.encoding = {{Scheme::of(codes.dtype()), scale.to_vector<float>(), zero_point.to_vector<int64_t>()}}};
    value.set_data(codes.transposed({0, 2, 1}));
    Encoding& encoding = value.encoding.value();
    std::vector<int64_t>& block = encoding.scheme.granularity.block = {1, scale.rank() == 2 ? 1 : 0};
    if (element_count(encoding.scheme.granularity.blocks(value.data.shape())) != scale.size()) return {};
    const int64_t each = scale.size() / codes.shape()[0];
    const auto repeats = [&](const auto& all) { return std::equal(all.begin() + each, all.end(), all.begin()); };
    if (repeats(encoding.scale) && repeats(encoding.zero_point)) {
      block[0] = 0;
      encoding.scale.resize(each);
      encoding.zero_point.resize(each);
    }
    return value;
  }

  void lift_lstm(NodeId id, Node node) {
    constexpr size_t kFloatInputs = 8;
    for (const size_t i : {1, 2}) {
      const ValueId scale = node.input(kFloatInputs + 2 * (i - 1));
      const ValueId zero_point = node.input(kFloatInputs + 2 * (i - 1) + 1);
      auto value = lstm_weight(in_.constant(node.input(i)), in_.constant(scale), in_.constant(zero_point));
      if (!value) return;
      node.inputs[i] = in_.add(std::move(*value), node.inputs[i], {scale, zero_point});
    }
    node.op = "LSTM";
    node.domain.clear();
    node.inputs.resize(kFloatInputs);
    node.inputs[0] = dynamic(node.inputs[0], node.body);
    in_.replace(id, std::move(node));
  }

  Graph& graph_;
  KernelReader in_;
  std::map<std::tuple<ValueId, BodyId, bool>, ValueId> dynamic_;
};

}  // namespace

void lift_layers(Graph& graph) { LayerLifter(graph).run(); }

}  // namespace bitwright::onnx_format
