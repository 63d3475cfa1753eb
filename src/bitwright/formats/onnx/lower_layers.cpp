// The layers that DequantizeLinear cannot spell, or that ONNX Runtime would then run slowly.
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/kernel_writer.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/limits.h"

namespace bitwright::onnx_format {
namespace {

/// MatMulNBits then quantizes each block of its input to 8 bits, and multiplies integers.
constexpr int64_t kIntegerAccuracyLevel = 4;

bool is_static(const Value& value) { return !value.data && value.encoding && !value.encoding->dynamic(); }
bool is_product(const Node& node) { return node.is("MatMul") || node.is("Gemm"); }
bool has_one_zero_point(const Encoding& encoding) {
  return std::ranges::min(encoding.zero_point) == std::ranges::max(encoding.zero_point);
}
bool has_rows_of_outputs(const Node& node) { return node.get<int64_t>("transB") != 0; }

class LayerLowerer {
 public:
  LayerLowerer(Graph& graph, const Target& target)
      : graph_(graph), out_(graph, target), any_static_(std::ranges::any_of(graph.values, is_static)) {}

  void run() {
    const NodeId count = graph_.node_count();
    for (NodeId id = 0; id < count; ++id) {
      const Traits own = traits(graph_, graph_.nodes[id]);
      if (own.weighted() && graph_.nodes[id].input(0) != kNone) lower(out_.open(id), own);
    }
    for (NodeId id = 0; id < count; ++id) {
      Node& node = graph_.nodes[id];
      if (is_conversion(node) && is_dynamic(node.outputs[0])) node.remove();
    }
  }

 private:
  struct Codes {
    ValueId codes, scale, zero_point;
  };

  bool is_dynamic(ValueId id) const { return graph_.values[id].encoding && graph_.values[id].encoding->dynamic(); }
  ValueId source_of(ValueId dynamic) const { return graph_.nodes.at(out_.uses().producer(dynamic)).inputs[0]; }

  /// The same as float32, which is all that the dynamic kernels read. There is one Cast per value and body.
  ValueId float_source_of(ValueId dynamic, BodyId body) {
    const ValueId source = source_of(dynamic);
    if (!is_half(graph_.values[source].dtype)) return source;
    for (const Use& use : out_.uses().readers(source)) {
      const Node& reader = graph_.nodes[use.node];
      const bool widens = is_conversion(reader) && graph_.values[reader.outputs[0]].dtype == DType::Float32;
      if (widens && reader.body == body) return reader.outputs[0];
    }
    const auto [entry, is_new] = floats_.try_emplace({source, body});
    if (is_new) entry->second = out_.to_float(source);
    return entry->second;
  }

  void lower(Node node, const Traits& traits) {
    if (is_dynamic(node.inputs[0])) {
      if (has_integer_kernel(node, traits)) return lower_dynamic(node);
      node.inputs[0] = float_source_of(node.inputs[0], node.body);
      if (node.is("LSTM") && out_.has("DynamicQuantizeLSTM") && has_byte_weights(node, traits)) return lower_lstm(node);
    }
    const Value& input = graph_.values[node.inputs[0]];
    const bool reads_floats = !input.encoding;
    const bool has_codes = graph_.values[node.inputs[1]].encoding.has_value();
    if (writes_float_sums(node, traits)) return lower_integer(node, static_codes(node.inputs[0]));
    if (!is_product(node)) {
      const bool folds = out_.tuned() && reads_floats && (traits.kind == OpKind::Recurrent || !any_static_);
      for (const int i : traits.all(node, Role::Weight)) {
        if (folds && has_byte_channels(node.inputs[i], traits)) node.inputs[i] = widened_at_load(node.inputs[i]);
      }
      return out_.replace(node);
    }
    const bool packs = takes_type(out_.target(), "com.microsoft.MatMulNBits", graph_.values[node.inputs[1]].dtype);
    const bool folds = !packs && input.dtype == DType::Float32 && has_byte_channels(node.inputs[1], traits);
    if (packs && reads_floats && traits.obstacle.empty() && out_.has("MatMulNBits") &&
        is_packable(graph_.values[node.inputs[1]], traits.weight_axis)) {
      return lower_packed(node);
    }
    if (out_.tuned() && is_static(input) && node.is("MatMul") && has_codes) {
      if (const NodeId sum = following_sum(node); sum != kNone && lower_static(node, sum, traits)) return;
    }
    // MatMul has transB only in a typed graph, and the runtime fuses no DequantizeLinear into a Gemm that has it.
    if (has_rows_of_outputs(node) && (node.is("MatMul") || (out_.tuned() && reads_floats && has_codes))) {
      const auto [entry, is_new] = transposed_.try_emplace(node.inputs[1]);
      if (is_new) entry->second = out_.constant(oriented(node, false));
      node.inputs[1] = entry->second;
      node.erase("transB");
    }
    if (folds) node.inputs[1] = widened_at_load(node.inputs[1]);
    out_.replace(node);
  }

  bool has_byte_channels(ValueId weight, const Traits& traits) const {
    const Value& value = graph_.values[weight];
    if (!value.encoding || bits_of(value.dtype) != 8) return false;
    const Granularity& granularity = value.encoding->scheme.granularity;
    return granularity.per_tensor() || (!granularity.blockwise() && granularity.channel_axis() == traits.weight_axis);
  }

  bool has_byte_weights(const Node& node, const Traits& traits) const {
    return std::ranges::all_of(traits.all(node, Role::Weight),
                               [&](int i) { return has_byte_channels(node.inputs[i], traits); });
  }

  bool has_integer_kernel(const Node& node, const Traits& traits) const {
    if (traits.kind != OpKind::Layer || !traits.obstacle.empty() || !has_byte_weights(node, traits)) return false;
    return is_product(node) || (node.is("Conv") && has_one_zero_point(graph_.values[node.inputs[1]].encoding.value()));
  }

  /// Whether it is a convolution of codes with no range for its result, on a target whose dynamic form serves for that.
  bool writes_float_sums(const Node& node, const Traits& traits) const {
    const auto takes = [](const Precision& own) { return own.dynamic && std::ranges::count(own.ops, "Conv") > 0; };
    const Value& input = graph_.values[node.inputs[0]];
    if (!node.is("Conv") || !is_static(input) || bits_of(input.dtype) != 8 || !has_integer_kernel(node, traits) ||
        std::ranges::none_of(out_.target().precisions, takes)) {
      return false;
    }
    const auto is_codes = [&](ValueId id) { return id != kNone && graph_.values[id].encoding.has_value(); };
    const NodeId next = out_.uses().only_reader(node.outputs.at(0));
    const bool clamps = next != kNone && onnx_format::traits(graph_, graph_.nodes[next]).kind == OpKind::Clamp;
    return !is_codes(node.input(2)) && !is_codes((clamps ? graph_.nodes[next] : node).outputs.at(0));
  }

  Value oriented(const Node& node, bool rows_of_outputs) const {
    const Value& weight = graph_.values[node.inputs[1]];
    return has_rows_of_outputs(node) == rows_of_outputs ? weight : transposed(weight);
  }

  /// Zero points that are all 0 are left out.
  Codes weights_of(const Node& node) {
    const auto [entry, is_new] = weights_.try_emplace({node.inputs[1], has_rows_of_outputs(node)});
    if (!is_new) return entry->second;
    const Value weight = oriented(node, false);
    const Encoding& encoding = weight.encoding.value();
    const Shape shape = encoding.scale.size() > 1 ? Shape{std::ssize(encoding.scale)} : Shape{};
    entry->second = {out_.constant(weight.name + "_codes", weight.data),
                     out_.constant(weight.name + "_scale", Tensor(shape, encoding.scale)), kNone};
    if (has_zero_points(encoding)) {
      entry->second.zero_point =
          out_.constant(weight.name + "_zero_point", Tensor(shape, encoding.zero_point).cast(weight.dtype));
    }
    return entry->second;
  }

  /// With the sign of the input, as ConvInteger is then exact on every CPU in whatever order it sums. The scales lie
  /// along the channels.
  Codes filters_of(const Node& node, bool is_unsigned) {
    const auto [entry, is_new] = weights_.try_emplace({node.inputs[1], is_unsigned});
    if (!is_new) return entry->second;
    const Value weight = graph_.values[node.inputs[1]];
    const Encoding& stored = weight.encoding.value();
    const Encoding encoding = is_unsigned ? as_unsigned(stored) : stored;
    const Tensor codes = quantize(dequantize(weight.data, stored), encoding);
    const Shape shape = encoding.scale.size() > 1 ? along_channels(weight.data) : Shape{};
    return entry->second = {out_.constant(weight.name + "_codes", codes),
                            out_.constant(weight.name + "_scale", Tensor(shape, encoding.scale)),
                            out_.constant(weight.name + "_zero_point",
                                          Tensor::scalar(encoding.zero_point.at(0)).cast(codes.dtype()))};
  }

  /// The shape in which a number per filter meets a convolution's output.
  static Shape along_channels(const Tensor& filters) {
    Shape shape(filters.rank() - 1, 1);
    shape[0] = filters.shape()[0];
    return shape;
  }

  Codes static_codes(ValueId id) {
    const Value input = graph_.values[id];
    const Encoding& encoding = input.encoding.value();
    return {id, out_.constant(input.name + "_scale", Tensor::scalar(encoding.scale.at(0))),
            out_.constant(input.name + "_zero_point", Tensor::scalar(encoding.zero_point.at(0)).cast(input.dtype))};
  }

  ValueId rows_of(const Node& node, ValueId input) {
    return node.get<int64_t>("transA") != 0 ? out_.op("Transpose", {input}) : input;
  }

  void close_with_bias(const Node& node, ValueId product) {
    out_.close(node.input(2) != kNone ? out_.op("Add", {product, node.inputs[2]}) : product);
  }

  Codes unsigned_codes(ValueId real, const std::string& name) {
    const Codes input{out_.value(name + "_codes", DType::UInt8), out_.value(name + "_scale", DType::Float32),
                      out_.value(name + "_zero_point", DType::UInt8)};
    out_.add({"DynamicQuantizeLinear", {real}, {input.codes, input.scale, input.zero_point}});
    return input;
  }

  /// DynamicQuantizeLinear has no signed form.
  Codes symmetric_codes(ValueId real, const std::string& name) {
    constexpr float kLeastMagnitude = 1e-20F;  // keeps an input of zeros from dividing by zero
    const auto number = [&](const std::string& own, auto value) { return out_.constant(own, Tensor::scalar(value)); };
    const ValueId peak = out_.op("ReduceMax", {out_.op("Abs", {real})}, {{"keepdims", int64_t{0}}});
    const ValueId magnitude = out_.op("Max", {peak, number("least_magnitude", kLeastMagnitude)});
    const Codes input{out_.value(name + "_codes", DType::Int8),
                      out_.op("Div", {magnitude, number("highest_code", 127.0F)}),
                      number(name + "_zero_point", int8_t{0})};
    out_.add({"QuantizeLinear", {real, input.scale, input.zero_point}, {input.codes}});
    return input;
  }

  /// For a product of unsigned codes the runtime fuses all of this, and a following bias, into one kernel.
  void lower_dynamic(const Node& node) {
    const auto [entry, is_new] = inputs_.try_emplace({node.inputs[0], node.body, node.get<int64_t>("transA")});
    if (is_new) {
      const std::string name = graph_.values[source_of(node.inputs[0])].name;
      const ValueId rows = rows_of(node, float_source_of(node.inputs[0], node.body));
      const bool symmetric = graph_.values[node.inputs[0]].encoding.value().scheme.symmetric;
      entry->second = symmetric ? symmetric_codes(rows, name) : unsigned_codes(rows, name);
    }
    lower_integer(node, entry->second);
  }

  void lower_integer(Node node, Codes input) {
    if (const Tensor* bias = graph_.constant(node.input(2)); bias != nullptr && !is_product(node)) {
      const Tensor shaped = bias->reshaped(along_channels(graph_.values[node.inputs[1]].data));
      node.inputs[2] = out_.constant(graph_.values[node.inputs[2]].name + "_shaped", shaped);
    }
    const Codes weight =
        is_product(node) ? weights_of(node) : filters_of(node, !is_signed(graph_.values[input.codes].dtype));
    std::vector operands{input.codes, weight.codes, input.zero_point};
    if (weight.zero_point != kNone) operands.push_back(weight.zero_point);
    const ValueId scale = out_.op("Mul", {input.scale, weight.scale});
    out_.name_next();
    const ValueId sums =
        is_product(node) ? out_.op("MatMulInteger", operands) : out_.op("ConvInteger", operands, node.attributes);
    close_with_bias(node, out_.op("Mul", {out_.to_float(sums), scale}));
  }

  /// The float Add that alone reads a product, or kNone.
  NodeId following_sum(const Node& node) const {
    const NodeId next = out_.uses().only_reader(node.outputs.at(0));
    const bool adds = next != kNone && graph_.nodes[next].is("Add") && graph_.nodes[next].inputs.size() == 2;
    return adds && !graph_.values[node.outputs[0]].encoding ? next : kNone;
  }

  /// With fixed shapes the runtime merges MatMul and Add into a Gemm, which it then runs in float. So the bias goes
  /// into the kernel here; failing that the Add becomes a Sum, which is not merged. Returns whether the node is done.
  bool lower_static(const Node& node, NodeId sum, const Traits& traits) {
    const Node add = graph_.nodes[sum];
    const ValueId bias = add.inputs[add.inputs[0] == node.outputs[0] ? 1 : 0];
    const Tensor* data = graph_.constant(bias);
    const Value input = graph_.values[node.inputs[0]];
    const bool is_bias = data != nullptr && data->dtype() == DType::Float32 && traits.dense() &&
                         data->shape() == Shape{traits.output_channels};
    if (bits_of(input.dtype) != 8) return false;
    // On x86 that kernel is slow for signed codes, which the runtime makes unsigned only behind a DequantizeLinear.
    const bool fits = is_bias && has_integer_kernel(node, traits) && !is_signed(input.dtype);
    if (!fits || !out_.has("MatMulIntegerToFloat") || out_.target().exact_products) {
      // A Gemm adds at most a matrix.
      if (graph_.values[bias].rank() <= 2 && !graph_.values[add.outputs.at(0)].encoding) graph_.nodes[sum].op = "Sum";
      return false;
    }
    const Codes weight = weights_of(node);
    const auto [codes, scale, zero] = static_codes(node.inputs[0]);
    graph_.nodes[sum].remove();
    out_.replace({.op = "MatMulIntegerToFloat",
                  .inputs = {codes, weight.codes, scale, weight.scale, zero, weight.zero_point, bias},
                  .outputs = add.outputs,
                  .name = node.name,
                  .domain = std::string(kMicrosoft),
                  .body = node.body});
    return true;
  }

  void lower_packed(const Node& node) {
    const DType input = graph_.values[node.inputs[0]].dtype;
    const DType scale_type = is_half(input) ? input : DType::Float32;
    const auto [entry, is_new] = packed_.try_emplace({node.inputs[1], has_rows_of_outputs(node), scale_type});
    Node& model = entry->second;
    if (is_new) {
      const Value weight = oriented(node, true);
      PackedMatrix packed = pack(weight);
      packed.scales = cast_floats(packed.scales, scale_type);
      model = {.op = "MatMulNBits",
               .inputs = out_.constants(weight.name, packed),
               .attributes = {{"K", packed.columns},
                              {"N", packed.rows},
                              {"bits", packed.bits},
                              {"block_size", packed.block_size},
                              {"accuracy_level", kIntegerAccuracyLevel}},
               .domain = std::string(kMicrosoft)};
      // The runtime may put a Cast on float16 scales, and its integer kernel is wrong with scales that are computed.
      if (is_half(scale_type)) model.erase("accuracy_level");
    }
    Node kernel = model;
    kernel.inputs.insert(kernel.inputs.begin(), rows_of(node, node.inputs[0]));
    out_.name_next();
    close_with_bias(node, out_.add(std::move(kernel)));
  }

  /// The kernel takes [directions, inputs, gates], and scales for each direction.
  void lower_lstm(Node node) {
    constexpr size_t kFloatInputs = 8;
    node.op = "DynamicQuantizeLSTM";
    node.domain = kMicrosoft;
    node.erase("layout");
    node.inputs.resize(kFloatInputs, kNone);
    for (const int i : {1, 2}) {
      const Value weight = graph_.values[node.inputs[i]];
      const Encoding& encoding = weight.encoding.value();
      Shape shape{weight.data.shape()[0]};
      if (encoding.scale.size() > 1) shape.push_back(std::ssize(encoding.scale));
      std::vector<float> scales;
      std::vector<int64_t> zeros;
      for (int64_t direction = 0; direction < shape[0]; ++direction) {
        scales.insert(scales.end(), encoding.scale.begin(), encoding.scale.end());
        zeros.insert(zeros.end(), encoding.zero_point.begin(), encoding.zero_point.end());
      }
      node.inputs[i] = out_.constant(weight.name + "_codes", weight.data.transposed({0, 2, 1}));
      node.inputs.push_back(out_.constant(weight.name + "_scale", Tensor(shape, scales)));
      node.inputs.push_back(out_.constant(weight.name + "_zero_point", Tensor(shape, zeros).cast(weight.dtype)));
    }
    out_.replace(std::move(node));
  }

  /// The runtime folds Cast and Mul as it loads, and then lays the weights out for its float kernels. A
  /// DequantizeLinear it would repeat in every run.
  ValueId widened_at_load(ValueId id) {
    if (has_zero_points(graph_.values[id].encoding.value())) return id;
    const auto [entry, is_new] = widened_.try_emplace(id);
    if (!is_new) return entry->second;
    const Value weight = graph_.values[id];
    const Encoding& encoding = weight.encoding.value();
    const Tensor scales(encoding.scheme.granularity.blocks(weight.data.shape()), encoding.scale);
    const ValueId codes = out_.constant(weight.name + "_codes", weight.data);
    const ValueId steps = out_.folded("Cast", {codes}, {{"to", int64_t{onnx_type(DType::Float32)}}});
    return entry->second = out_.folded("Mul", {steps, out_.constant(weight.name + "_scale", scales)});
  }

  Graph& graph_;
  KernelWriter out_;
  bool any_static_;
  std::map<std::tuple<ValueId, BodyId, int64_t>, Codes> inputs_;
  std::map<std::pair<ValueId, bool>, Codes> weights_;
  std::map<std::tuple<ValueId, bool, DType>, Node> packed_;
  std::map<std::pair<ValueId, BodyId>, ValueId> floats_;
  std::map<ValueId, ValueId> transposed_;
  std::map<ValueId, ValueId> widened_;
};

}  // namespace

void lower_layers(Graph& graph, const Target& target) { LayerLowerer(graph, target).run(); }

}  // namespace bitwright::onnx_format
