// What works element by element.
#include <cmath>
#include <numbers>

#include "bitwright/base/text.h"
#include "bitwright/formats/mxnet/operators.h"

namespace bitwright::mxnet_format {
namespace {

ValueId activation(Emitter& e) {
  static const std::map<std::string, std::string> ops{
      {"relu", "Relu"}, {"sigmoid", "Sigmoid"}, {"tanh", "Tanh"}, {"softrelu", "Softplus"}, {"softsign", "Softsign"}};
  const auto found = ops.find(e.settings().text("act_type"));
  if (found == ops.end()) throw error("the act_type '{:.40}' is unknown", e.settings().text("act_type"));
  return e.op(found->second, {e.in(0)});
}

/// In the order that ONNX Runtime fuses.
ValueId gelu(Emitter& e, ValueId x) {
  const ValueId erf = e.op("Erf", {e.op("Div", {x, e.number(std::numbers::sqrt2, x)})});
  return e.op("Mul", {e.op("Mul", {x, e.op("Add", {erf, e.number(1, x)})}), e.number(0.5, x)});
}

ValueId leaky_relu(Emitter& e) {
  const Settings& s = e.settings();
  const ValueId x = e.in(0);
  const std::string type = s.choice("act_type", {"leaky", "prelu", "elu", "selu", "gelu", "rrelu"});
  if (type == "gelu") return gelu(e, x);
  if (type == "selu") return e.op("Selu", {x});
  if (type == "prelu") {
    const ValueId slopes = e.cast(e.in(1), e.dtype(x));
    const bool per_channel = e.rank(slopes) == 1 && e.size(slopes, 0) != 1 && e.rank(x) != 1;
    return e.op("PRelu", {x, per_channel ? e.along(slopes, x, 1) : slopes});
  }
  const double slope =
      type == "rrelu" ? (s.number("lower_bound", 0.125) + s.number("upper_bound", 0.334)) / 2 : s.number("slope", 0.25);
  return e.op(type == "elu" ? "Elu" : "LeakyRelu", {x}, {{"alpha", static_cast<float>(slope)}});
}

ValueId hard_sigmoid(Emitter& e) {
  return e.op("HardSigmoid", {e.in(0)},
              {{"alpha", static_cast<float>(e.settings().number("alpha", 0.2))},
               {"beta", static_cast<float>(e.settings().number("beta", 0.5))}});
}

/// Beside integers, MXNet cuts a number's fraction off.
ValueId setting(Emitter& e, const std::string& key) {
  const double number = e.settings().number(key);
  return e.number(is_float(e.dtype(e.in(0))) ? number : std::trunc(number), e.in(0));
}

ValueId clip(Emitter& e) { return e.op("Clip", {e.in(0), setting(e, "a_min"), setting(e, "a_max")}); }

ValueId at_least(Emitter& e) { return e.op("Clip", {e.in(0), setting(e, "scalar")}); }

/// min(max(x, 0), 6) becomes one Clip, which a layer can fuse.
ValueId at_most(Emitter& e) {
  const std::optional<Node> lower = e.writer(e.in(0), "Clip");
  if (!lower || lower->inputs.size() != 2) return e.op("Clip", {e.in(0), kNone, setting(e, "scalar")});
  e.absorb(*lower);
  return e.op("Clip", {lower->inputs[0], lower->inputs[1], setting(e, "scalar")});
}

Rule broadcasting(const char* op) {
  return [op](Emitter& e) {
    // A stored operand takes the type of the other.
    const DType type = e.dtype(e.in(e.data(e.in(0)) ? 1 : 0));
    return e.op(op, {e.cast(e.in(0), type), e.cast(e.in(1), type)});
  };
}

Rule elementwise(const char* op) {
  return [rule = broadcasting(op)](Emitter& e) {
    share_rank(e);
    return rule(e);
  };
}

ValueId add_all(Emitter& e) {
  share_rank(e);
  ValueId sum = e.in(0);
  for (size_t i = 1; i < e.inputs().size(); ++i) sum = e.op("Add", {sum, e.in(i)});
  return sum == e.in(0) ? e.op("Identity", {sum}) : sum;
}

Rule with_scalar(const char* op) {
  return [op](Emitter& e) { return e.op(op, {e.in(0), setting(e, "scalar")}); };
}

Rule scalar_with(const char* op) {
  return [op](Emitter& e) { return e.op(op, {setting(e, "scalar"), e.in(0)}); };
}

/// MXNet 2 promotes integers as NumPy does, and the rules here do not.
Rule on_floats(const Rule& rule) {
  return [rule](Emitter& e) {
    for (const ValueId x : e.inputs()) {
      if (!is_float(e.dtype(x))) throw error("it is supported on floats only, and gets {}", to_text(e.dtype(x)));
    }
    return rule(e);
  };
}

ValueId square(Emitter& e) { return e.op("Mul", {e.in(0), e.in(0)}); }
ValueId reciprocal_root(Emitter& e) { return e.op("Reciprocal", {e.op("Sqrt", {e.in(0)})}); }

ValueId divide_by_root_of_size(Emitter& e) {
  const ValueId x = e.in(0);
  return e.op("Div", {x, e.op("Sqrt", {e.cast(e.size_of(x, -1), e.dtype(x))})});
}

ValueId dropout(Emitter& e) {
  const Settings& s = e.settings();
  const bool always = s.choice("mode", {"training", "always"}) == "always";
  if (!s.tuple("axes").empty()) {
    if (always) throw error("mode=always together with 'axes' is not supported");
    return e.op("Identity", {e.in(0)});
  }
  const ValueId ratio = e.constant(Tensor::scalar(static_cast<float>(s.number("p", 0.5))));
  // Idle, it still tells nn::extract() its rate. ONNX has no rate of 1.
  if (!always) return s.number("p", 0.5) < 1 ? e.op("Dropout", {e.in(0), ratio}) : e.op("Identity", {e.in(0)});
  return e.op("Dropout", {e.in(0), ratio, e.constant(Tensor::scalar<uint8_t>(1).cast(DType::Bool))});
}

ValueId cast(Emitter& e) {
  const ValueId y = e.cast(e.in(0), dtype_setting(e.settings(), DType::Float32));
  return y == e.in(0) ? e.op("Identity", {y}) : y;
}

}  // namespace

Operators arithmetic_operators() {
  return {
      {{"Activation", "_npx_activation"}, "S", activation},
      {{"LeakyReLU", "_npx_leaky_relu"}, "SP", leaky_relu},
      {{"relu", "_npx_relu"}, "S", unary("Relu")},
      {{"sigmoid", "_npx_sigmoid"}, "S", unary("Sigmoid")},
      {{"hard_sigmoid"}, "S", hard_sigmoid},
      {{"softsign"}, "S", unary("Softsign")},
      {{"tanh", "_npi_tanh"}, "S", unary("Tanh")},
      {{"erf", "_npx_erf"}, "S", unary("Erf")},
      {{"sqrt", "_npi_sqrt"}, "S", unary("Sqrt")},
      {{"rsqrt"}, "S", reciprocal_root},
      {{"square", "_npi_square"}, "S", square},
      {{"exp", "_npi_exp"}, "S", unary("Exp")},
      {{"log", "_npi_log"}, "S", unary("Log")},
      {{"abs", "_npi_absolute"}, "S", unary("Abs")},
      {{"negative", "_npi_negative"}, "S", unary("Neg")},
      {{"clip", "_npi_clip"}, "S", clip},
      {{"Cast", "cast", "amp_cast"}, "V", cast, [](const Site& site) { return site.result; }},

      {{"elemwise_add", "_Plus", "_plus", "_add"}, "S", elementwise("Add")},
      {{"elemwise_sub", "_Minus", "_minus", "_sub"}, "S", elementwise("Sub")},
      {{"elemwise_mul", "_Mul", "_mul"}, "S", elementwise("Mul")},
      {{"elemwise_div", "_Div", "_div"}, "S", elementwise("Div")},
      {{"_maximum", "_Maximum"}, "S", elementwise("Max")},
      {{"_minimum", "_Minimum"}, "S", elementwise("Min")},
      {{"_power", "_Power"}, "S", elementwise("Pow")},
      {{"add_n", "ElementWiseSum"}, "S", add_all},
      {{"broadcast_add", "broadcast_plus"}, "D", broadcasting("Add")},
      {{"broadcast_sub", "broadcast_minus"}, "D", broadcasting("Sub")},
      {{"broadcast_mul"}, "D", broadcasting("Mul")},
      {{"broadcast_div"}, "D", broadcasting("Div")},
      {{"broadcast_maximum"}, "D", broadcasting("Max")},
      {{"broadcast_minimum"}, "D", broadcasting("Min")},
      {{"broadcast_power"}, "D", broadcasting("Pow")},

      {{"_plus_scalar", "_PlusScalar"}, "S", with_scalar("Add")},
      {{"_minus_scalar", "_MinusScalar"}, "S", with_scalar("Sub")},
      {{"_mul_scalar", "_MulScalar"}, "S", with_scalar("Mul")},
      {{"_div_scalar", "_DivScalar"}, "S", with_scalar("Div")},
      {{"_power_scalar", "_PowerScalar"}, "S", with_scalar("Pow")},
      {{"_rminus_scalar", "_RMinusScalar"}, "S", scalar_with("Sub")},
      {{"_rdiv_scalar", "_RDivScalar"}, "S", scalar_with("Div")},
      {{"_rpower_scalar", "_RPowerScalar"}, "S", scalar_with("Pow")},
      {{"_maximum_scalar", "_MaximumScalar"}, "S", at_least},
      {{"_minimum_scalar", "_MinimumScalar"}, "S", at_most},
      {{"_contrib_div_sqrt_dim"}, "S", divide_by_root_of_size},

      {{"_npi_add"}, "D", on_floats(broadcasting("Add"))},
      {{"_npi_subtract"}, "D", on_floats(broadcasting("Sub"))},
      {{"_npi_multiply"}, "D", on_floats(broadcasting("Mul"))},
      {{"_npi_true_divide"}, "D", on_floats(broadcasting("Div"))},
      {{"_npi_add_scalar"}, "S", on_floats(with_scalar("Add"))},
      {{"_npi_subtract_scalar"}, "S", on_floats(with_scalar("Sub"))},
      {{"_npi_multiply_scalar"}, "S", on_floats(with_scalar("Mul"))},
      {{"_npi_true_divide_scalar"}, "S", on_floats(with_scalar("Div"))},
      {{"_npi_power_scalar"}, "S", on_floats(with_scalar("Pow"))},
      {{"_npi_rsubtract_scalar"}, "S", on_floats(scalar_with("Sub"))},
      {{"_npi_rtrue_divide_scalar"}, "S", on_floats(scalar_with("Div"))},

      {{"Dropout", "_npx_dropout"}, "S", dropout},
      {{"_copy", "identity", "_npi_copy"}, "S", unary("Identity")},
      {{"BlockGrad", "stop_gradient"}, "S", unary("Identity")},
      {{"MakeLoss", "make_loss"}, "S", unary("Identity")},
      {{"LinearRegressionOutput"}, "SL", unary("Identity")},
      {{"MAERegressionOutput"}, "SL", unary("Identity")},
      {{"SVMOutput"}, "SL", unary("Identity")},
      {{"LogisticRegressionOutput"}, "SL", unary("Sigmoid")},
  };
}

}  // namespace bitwright::mxnet_format
