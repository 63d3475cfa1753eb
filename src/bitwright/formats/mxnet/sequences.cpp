// Recurrent layers, attention and masks.
#include <algorithm>

#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/mxnet/operators.h"

namespace bitwright::mxnet_format {
namespace {

/// The stored tensor behind `x`, looking through the reshapes and casts that Gluon puts there.
Tensor stored_piece(Emitter& e, ValueId x) {
  while (!e.data(x)) {
    std::optional<Node> view;
    for (const char* op : {"Reshape", "Cast", "Identity"}) view = view ? view : e.writer(x, op);
    if (!view) throw error("its parameters are computed at run time, which is not supported");
    e.absorb(*view);
    x = view->inputs[0];
  }
  return e.data(x).cast(DType::Float32);
}

/// The flat vector of an RNN's parameters, read from the front. Gluon stores it in pieces.
class FlatParameters {
 public:
  FlatParameters(Emitter& e, ValueId x) {
    const std::optional<Node> concat = e.writer(x, "Concat");
    if (concat) e.absorb(*concat);
    for (const ValueId piece : concat ? concat->inputs : Values{x}) pieces_.push_back(stored_piece(e, piece));
    for (const Tensor& piece : pieces_) size_ += piece.size();
  }

  int64_t size() const { return size_; }

  /// Appends the next gates, of `size` numbers each, so that gate i of `out` is the stored gate `order[i]`.
  void take_gates(const Shape& order, int64_t size, std::vector<float>& out) {
    const size_t start = out.size();
    out.resize(start + order.size() * size);
    for (int64_t gate = 0; gate < std::ssize(order); ++gate) {
      take(std::span(out).subspan(start + (std::ranges::find(order, gate) - order.begin()) * size, size));
    }
  }

 private:
  void take(std::span<float> out) {
    while (!out.empty()) {
      if (rest_.empty()) rest_ = pieces_.at(next_++).values<float>();
      const size_t count = std::min(out.size(), rest_.size());
      std::ranges::copy(rest_.first(count), out.begin());
      out = out.subspan(count);
      rest_ = rest_.subspan(count);
    }
  }

  std::vector<Tensor> pieces_;
  int64_t size_ = 0;
  size_t next_ = 0;
  std::span<const float> rest_;
};

struct Recurrence {
  std::string op = "RNN";
  Shape gates{0};  ///< MXNet's number for each gate, in ONNX's order.
  int64_t layers;
  int64_t directions;
  int64_t hidden;
  Attributes attributes;

  explicit Recurrence(const Settings& s)
      : layers(s.positive("num_layers")),
        directions(s.flag("bidirectional") ? 2 : 1),
        hidden(s.positive("state_size")) {
    for (const char* key : {"projection_size", "lstm_state_clip_min", "lstm_state_clip_max"}) {
      if (s.has(key)) throw error("the attribute '{}' is not supported", key);
    }
    if (s.flag("use_sequence_length")) throw error("use_sequence_length is not supported");
    attributes = {{"hidden_size", hidden}, {"direction", directions == 2 ? "bidirectional" : "forward"}};
    const std::string mode = s.choice("mode", {"lstm", "gru", "rnn_tanh", "rnn_relu"});
    if (mode == "lstm") {
      op = "LSTM";
      gates = {0, 3, 1, 2};
    } else if (mode == "gru") {
      op = "GRU";
      gates = {1, 0, 2};
      attributes.emplace_back("linear_before_reset", int64_t{1});
    } else if (mode == "rnn_relu") {
      attributes.emplace_back("activations", std::vector<std::string>(directions, "Relu"));
    }
  }

  int64_t rows() const { return std::ssize(gates) * hidden; }
  size_t states() const { return op == "LSTM" ? 2 : 1; }

  /// The first layer's input size, which is what the other sizes leave of the parameters.
  int64_t input_size(int64_t parameters) const {
    const int64_t known = element_count({layers, hidden + 2}) + element_count({layers - 1, directions, hidden});
    const int64_t per_column = directions * rows();
    if (parameters % per_column != 0 || parameters / per_column <= known) {
      throw error("its {} parameters do not fit {} of size {}", parameters, counted(layers, "layer"), hidden);
    }
    return parameters / per_column - known;
  }
};

/// ONNX's W, R and B for each layer. MXNet stores all weights first, and then all biases.
std::vector<Values> layer_constants(Emitter& e, const Recurrence& rnn) {
  FlatParameters flat(e, e.in(1));
  const int64_t first_columns = rnn.input_size(flat.size());
  std::vector<Values> layers(rnn.layers);
  const auto constant = [&](std::vector<float> numbers, const Shape& shape, std::string_view role) {
    return e.constant(spilled(Tensor(shape, std::move(numbers))), role);
  };
  for (int64_t layer = 0; layer < rnn.layers; ++layer) {
    const int64_t columns = layer == 0 ? first_columns : rnn.directions * rnn.hidden;
    std::vector<float> input;
    std::vector<float> recurrent;
    for (int64_t direction = 0; direction < rnn.directions; ++direction) {
      flat.take_gates(rnn.gates, rnn.hidden * columns, input);
      flat.take_gates(rnn.gates, rnn.hidden * rnn.hidden, recurrent);
    }
    layers[layer] = {constant(std::move(input), {rnn.directions, rnn.rows(), columns}, "i2h_weight"),
                     constant(std::move(recurrent), {rnn.directions, rnn.rows(), rnn.hidden}, "h2h_weight")};
  }
  for (Values& layer : layers) {
    std::vector<float> biases;
    for (int64_t i = 0; i < 2 * rnn.directions; ++i) flat.take_gates(rnn.gates, rnn.hidden, biases);
    layer.push_back(constant(std::move(biases), {rnn.directions, 2 * rnn.rows()}, "bias"));
  }
  return layers;
}

/// [layers * directions, batch, hidden]; kNone for zeros, which are ONNX's default.
ValueId first_state(Emitter& e, size_t index) {
  const ValueId state = e.in(index, 3);
  const std::optional<Node> fill = e.writer(state, "ConstantOfShape");
  if (fill && fill->get<Tensor>("value").to_vector<float>()[0] == 0) {
    e.absorb(*fill);
    return kNone;
  }
  const ValueId floats = e.cast(state, DType::Float32);
  if (e.size(state, 1) != 1 || e.size(e.in(0), 1) == 1) return floats;
  return e.op("Expand", {floats, e.joined({e.size_of(e.in(0), 1), e.list({1})})});
}

Values recurrent(Emitter& e) {
  const Recurrence rnn(e.settings());
  const std::vector<Values> constants = layer_constants(e, rnn);
  ValueId x = e.cast(e.in(0, 3), DType::Float32);
  Values firsts;
  for (size_t i = 0; i < rnn.states(); ++i) firsts.push_back(first_state(e, 2 + i));

  std::vector<Values> lasts(rnn.states());
  for (int64_t layer = 0; layer < rnn.layers; ++layer) {
    Values inputs{x, constants[layer][0], constants[layer][1], constants[layer][2], kNone};
    for (const ValueId state : firsts) {
      const int64_t start = layer * rnn.directions;
      const bool whole = state == kNone || rnn.layers == 1;
      inputs.push_back(whole ? state : e.op("Slice", {state, e.list({start}), e.list({start + rnn.directions})}));
    }
    const Values outputs = e.op_with_outputs(1 + rnn.states(), rnn.op, inputs, rnn.attributes);
    for (size_t i = 0; i < rnn.states(); ++i) lasts[i].push_back(outputs[1 + i]);
    const ValueId steps = e.chief(outputs[0]);  // [time, directions, batch, hidden]
    x = rnn.directions == 1 ? e.op("Squeeze", {steps, e.list({1})})
                            : e.reshape(e.transpose(steps, {0, 2, 1, 3}), {e.list({0, 0, 2 * rnn.hidden})});
  }

  Values results{x};
  if (e.settings().flag("state_outputs")) {
    for (const Values& states : lasts) results.push_back(e.joined(states));
  }
  for (ValueId& result : results) result = e.cast(result, e.dtype(e.in(0)));
  return results;
}

ValueId sequence_mask(Emitter& e) {
  const Settings& s = e.settings();
  const ValueId x = e.in(0);
  if (!s.flag("use_sequence_length")) return e.op("Identity", {x});
  const int64_t axis = s.choice("axis", {"0", "1"}) == "0" ? 0 : 1;
  const ValueId steps = e.op("Unsqueeze", {e.count_to(e.size_of(x, axis)), e.list({1 - axis})});
  const ValueId lengths = e.op("Unsqueeze", {e.cast(e.in(1, 1), DType::Int64), e.list({axis})});
  const ValueId kept = e.along(e.op("Less", {steps, lengths}), x, 1);
  return e.op("Where", {kept, x, e.number(s.number("value", 0), x)});
}

/// The queries (0), keys (1) or values (2) of [time, batch, heads * 3 * depth], as [time, batch * heads, depth].
ValueId projection(Emitter& e, int64_t which) {
  const ValueId x = e.in(0, 3);
  const ValueId parts = e.reshape(x, {e.list({0, 0, e.settings().positive("heads"), 3, -1})});
  const ValueId chosen = e.op("Gather", {parts, e.index(which)}, {{"axis", int64_t{3}}});
  return e.reshape(chosen, {e.list({0, -1}), e.size_of(chosen, 3)});
}

ValueId attention_scores(Emitter& e) {
  const ValueId queries = e.transpose(projection(e, 0), {1, 0, 2});
  const ValueId scores = e.chief(e.op("MatMul", {queries, e.transpose(projection(e, 1), {1, 2, 0})}));
  return e.op("Div", {scores, e.op("Sqrt", {e.cast(e.size_of(queries, 2), e.dtype(scores))})});
}

ValueId attention_values(Emitter& e) {
  const ValueId mixed = e.chief(e.op("MatMul", {e.in(1, 3), e.transpose(projection(e, 2), {1, 0, 2})}));
  return e.reshape(e.transpose(mixed, {1, 0, 2}), {e.sizes(e.in(0), 0, 2), e.list({-1})});
}

}  // namespace

Operators sequence_operators() {
  return {
      {{"RNN", "_npx_rnn"}, "DPD", recurrent, expects_rank<3>},
      {{"SequenceMask", "_npx_sequence_mask"}, "SD", sequence_mask},
      {{"_contrib_interleaved_matmul_selfatt_qk"}, "D", attention_scores, expects_rank<3>},
      {{"_contrib_interleaved_matmul_selfatt_valatt"}, "D", attention_values, expects_rank<3>},
  };
}

}  // namespace bitwright::mxnet_format
