// The fused LSTM, as a Scan from zero state. Each step computes its new states under the names of the variable
// tensors, and its inner values under those of the intermediates, where calibration finds them.
#include "bitwright/formats/tflite/onnx_rules.h"

namespace bitwright::tflite_format {
namespace {

enum Gate : uint8_t { kInput, kForget, kCell, kOutput };

// Where operands lie. Those that each gate has come in the order of Gate; the cell gate has no peephole.
constexpr int kWeights = 1;
constexpr int kRecurrentWeights = 5;
constexpr int kPeepholes = 9;
constexpr int kBiases = 12;
constexpr int kProjection = 16;
constexpr int kProjectionBias = 17;
constexpr int kOutputState = 18;
constexpr int kCellState = 19;
constexpr int kNormWeights = 20;

constexpr int kHiddenIntermediate = 4;
constexpr float kNormEpsilon = 1e-8F;

class Step {
 public:
  Step(Context& c, const Node& node) : c_(c), node_(node) {}

  int64_t cells() const { return c_.fixed_size(operand(node_, kWeights + kOutput), 0); }
  int64_t outputs() const {
    return node_.input(kProjection) == kNone ? cells() : c_.fixed_size(node_.input(kProjection), 0);
  }

  /// Emits the body of the Scan.
  Values emit() {
    state_ = c_.builder().input("previous_output", DType::Float32, rows_of(outputs()));
    const ValueId old_cell = c_.builder().input("previous_cell", DType::Float32, rows_of(cells()));
    x_ = c_.builder().input("step", DType::Float32, rows_of(-1));

    const ValueId forget = c_.op("Sigmoid", {gate(kForget, old_cell)});
    const bool coupled = node_.input(kWeights + kInput) == kNone;
    const ValueId admit =
        coupled ? c_.op("Sub", {c_.number(1, forget), forget}) : c_.op("Sigmoid", {gate(kInput, old_cell)});
    const ValueId update = c_.op("Mul", {admit, c_.activated(node_, gate(kCell, old_cell))});
    const ValueId sum = c_.op("Add", {c_.op("Mul", {forget, old_cell}), update});
    const ValueId cell = name(operand(node_, kCellState), clipped(sum, "cell_clip"), cells());

    ValueId y = c_.op("Mul", {c_.op("Sigmoid", {gate(kOutput, cell)}), c_.activated(node_, cell)});
    y = intermediate(kHiddenIntermediate, y);
    if (node_.input(kProjection) != kNone) {
      y = clipped(product(y, kProjection, c_.dequantized(node_.input(kProjectionBias))), "proj_clip");
    }
    y = name(operand(node_, kOutputState), y, outputs());
    return {y, cell, y};
  }

 private:
  static Dims rows_of(int64_t size) { return to_dims({-1, size}); }
  ValueId parameter(int index) { return c_.dequantized(operand(node_, index)); }

  ValueId product(ValueId x, int weights, ValueId addend) {
    return c_.op("Gemm", {x, parameter(weights), addend}, {{"transB", int64_t{1}}});
  }

  ValueId clipped(ValueId x, std::string_view key) {
    const auto limit = node_.get<float>(key);
    return limit > 0 ? c_.clipped(x, -limit, limit) : x;
  }

  ValueId name(ValueId named, ValueId x, int64_t size) {
    c_.value(named).shape = rows_of(size);
    c_.value(named).data = {};
    return c_.assign(named, x);
  }

  ValueId intermediate(int index, ValueId x) {
    if (index + 1 >= std::ssize(node_.outputs)) return x;
    const ValueId id = node_.outputs[index + 1];
    // Without layer normalisation the integer kernel does not round a gate to its intermediate's encoding.
    Value& value = c_.value(id);
    if (index != kHiddenIntermediate && node_.input(kNormWeights + index) == kNone) value.encoding.reset();
    if (!value.encoding) value.dtype = DType::Float32;
    return name(id, x, cells());
  }

  /// A gate before its activation.
  ValueId gate(int index, ValueId cell) {
    ValueId sum = product(x_, kWeights + index, kNone);
    if (flag(node_, "diagonal_recurrent_tensors")) {
      sum = c_.op("Add", {sum, c_.op("Mul", {state_, parameter(kRecurrentWeights + index)})});
    } else {
      sum = product(state_, kRecurrentWeights + index, sum);
    }
    const int peephole = kPeepholes + (index == kOutput ? 2 : index);
    if (index != kCell && node_.input(peephole) != kNone)
      sum = c_.op("Add", {sum, c_.op("Mul", {cell, parameter(peephole)})});
    sum = intermediate(index, sum);
    const ValueId bias = parameter(kBiases + index);
    if (node_.input(kNormWeights + index) == kNone) return c_.op("Add", {sum, bias});
    return c_.op("LayerNormalization", {sum, parameter(kNormWeights + index), bias}, {{"epsilon", kNormEpsilon}});
  }

  Context& c_;
  const Node& node_;
  ValueId x_ = kNone;
  ValueId state_ = kNone;
};

ValueId sequence_lstm(Context& c, const Node& node) {
  const ValueId x = operand(node, 0);
  const int64_t time = flag(node, "time_major") ? 0 : 1;
  Step step(c, node);
  const Bodies body = c.nested([&] { return step.emit(); });
  const ValueId batch = c.extent(x, 1 - time);
  const auto zeros = [&](int64_t size) { return c.op("Expand", {c.number(0, x), c.joined({batch, c.list({size})})}); };
  const auto unused = [&] { return c.builder().add(Value{.name = "last_state", .dtype = DType::Float32}); };
  c.builder().add(Node{"Scan",
                       {zeros(step.outputs()), zeros(step.cells()), x},
                       {unused(), unused(), node.outputs[0]},
                       {{"body", body},
                        {"num_scan_inputs", int64_t{1}},
                        {"scan_input_axes", Ints{time}},
                        {"scan_output_axes", Ints{time}}}});
  return kNone;
}

}  // namespace

Rules lstm_rules() { return {{"UNIDIRECTIONAL_SEQUENCE_LSTM", sequence_lstm}}; }

}  // namespace bitwright::tflite_format
