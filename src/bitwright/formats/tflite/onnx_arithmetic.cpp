// Ops that work element by element.
#include <algorithm>
#include <cmath>
#include <numbers>
#include "bitwright/formats/tflite/onnx_rules.h"
#include "bitwright/plan/apply.h"

namespace bitwright::tflite_format {
namespace {

Rule unary(const char* op) {
  return [op](Context& c, const Node& node) { return c.op(op, {operand(node, 0)}); };
}

Rule binary(const char* op) {
  return
      [op](Context& c, const Node& node) { return c.activated(node, c.op(op, {operand(node, 0), operand(node, 1)})); };
}

Rule clamp(double low, double high) {
  return [=](Context& c, const Node& node) { return c.clipped(operand(node, 0), low, high); };
}

ValueId squared(Context& c, ValueId x) { return c.op("Mul", {x, x}); }
ValueId is_negative(Context& c, ValueId x) { return c.op("Less", {x, c.number(0, x)}); }

ValueId square(Context& c, const Node& node) { return squared(c, operand(node, 0)); }
ValueId rsqrt(Context& c, const Node& node) { return c.op("Reciprocal", {c.op("Sqrt", {operand(node, 0)})}); }
ValueId not_equal(Context& c, const Node& node) { return c.op("Not", {binary("Equal")(c, node)}); }
ValueId squared_difference(Context& c, const Node& node) { return squared(c, binary("Sub")(c, node)); }
ValueId cast(Context& c, const Node& node) { return c.cast(operand(node, 0), c.type(node.outputs[0])); }

ValueId leaky_relu(Context& c, const Node& node) {
  return c.op("LeakyRelu", {operand(node, 0)}, {{"alpha", node.get<float>("alpha")}});
}

ValueId gelu(Context& c, const Node& node) {
  return c.op("Gelu", {operand(node, 0)}, {{"approximate", flag(node, "approximate") ? "tanh" : "none"}});
}

ValueId add_n(Context& c, const Node& node) {
  ValueId sum = operand(node, 0);
  for (size_t i = 1; i < node.inputs.size(); ++i) sum = c.op("Add", {sum, operand(node, i)});
  return sum;
}

/// The remainder with the sign of the divisor.
ValueId floor_mod(Context& c, const Node& node) {
  const ValueId a = operand(node, 0);
  const ValueId b = operand(node, 1);
  if (is_integer(c.type(a))) return c.op("Mod", {a, b});
  const ValueId rest = c.op("Mod", {a, b}, {{"fmod", int64_t{1}}});
  return c.op("Where", {is_negative(c, c.op("Mul", {rest, c.op("Sign", {b})})), c.op("Add", {rest, b}), rest});
}

ValueId floor_div(Context& c, const Node& node) {
  const ValueId a = operand(node, 0);
  const ValueId b = operand(node, 1);
  if (is_integer(c.type(a))) return c.op("Div", {c.op("Sub", {a, floor_mod(c, node)}), b});
  return c.op("Floor", {c.op("Div", {a, b})});
}

ValueId atan2(Context& c, const Node& node) {
  const ValueId y = operand(node, 0);
  const ValueId x = operand(node, 1);
  const ValueId zero = c.number(0, y);
  const ValueId slope = c.op("Where", {c.op("Equal", {y, zero}), zero, c.op("Div", {y, x})});
  const ValueId turn =
      c.op("Where", {is_negative(c, y), c.number(-std::numbers::pi, y), c.number(std::numbers::pi, y)});
  return c.op("Add", {c.op("Atan", {slope}), c.op("Where", {is_negative(c, x), turn, zero})});
}

ValueId select(Context& c, const Node& node) {
  ValueId condition = operand(node, 0);
  Values choices{operand(node, 1), operand(node, 2)};
  if (node.op == "SELECT" && c.value(condition).rank() == 1 && c.rank(choices[0]) > 1) {
    Ints column(c.rank(choices[0]), 1);
    column[0] = -1;
    condition = c.reshaped(condition, column);
  }
  // ONNX Runtime's Where takes neither booleans nor small integers.
  for (ValueId& choice : choices) {
    if (!is_float(c.type(choice)) && bits_of(c.type(choice)) < 32) choice = c.cast(choice, DType::Int32);
  }
  return c.op("Where", {condition, choices[0], choices[1]});
}

/// The range is moved so that zero is on the grid, and ties round up.
ValueId fake_quant(Context& c, const Node& node) {
  const auto bits = node.get<int64_t>("num_bits");
  const auto min = node.get<float>("min");
  const auto max = node.get<float>("max");
  if (bits < 2 || bits > 16 || !(min < max)) throw Refusal{"its range or its number of bits is not valid"};
  const auto steps = static_cast<float>((1 << bits) - (flag(node, "narrow_range") ? 2 : 1));
  const float scale = (max - min) / steps;
  const float zero = std::clamp(std::round(-min / scale), 0.0F, steps);
  const ValueId x = c.clipped(operand(node, 0), -zero * scale, (steps - zero) * scale);
  const ValueId code = c.op("Floor", {c.op("Add", {c.op("Div", {x, c.number(scale, x)}), c.number(0.5, x)})});
  return c.op("Mul", {code, c.number(scale, x)});
}

ValueId convert(Context& c, const Node& node) {
  const ValueId from = operand(node, 0);
  Value& to = c.value(node.outputs[0]);
  if (c.is_constant(from) && is_float(c.value(from).dtype) && is_float(to.dtype)) {
    to.set_data(c.value(from).data.cast(to.dtype));
  } else {
    c.builder().add(conversion(from, node.outputs[0]));
  }
  return kNone;
}

}  // namespace

Rules arithmetic_rules() {
  return {
      {"ABS", unary("Abs")},
      {"ADD", binary("Add")},
      {"ADD_N", add_n},
      {"ATAN2", atan2},
      {"BITWISE_XOR", binary("BitwiseXor")},
      {"CAST", cast},
      {"CEIL", unary("Ceil")},
      {"COS", unary("Cos")},
      {"DEQUANTIZE", convert},
      {"DIV", binary("Div")},
      {"ELU", unary("Elu")},
      {"EQUAL", binary("Equal")},
      {"EXP", unary("Exp")},
      {"FAKE_QUANT", fake_quant},
      {"FLOOR", unary("Floor")},
      {"FLOOR_DIV", floor_div},
      {"FLOOR_MOD", floor_mod},
      {"GELU", gelu},
      {"GREATER", binary("Greater")},
      {"GREATER_EQUAL", binary("GreaterOrEqual")},
      {"HARD_SWISH", unary("HardSwish")},
      {"LEAKY_RELU", leaky_relu},
      {"LESS", binary("Less")},
      {"LESS_EQUAL", binary("LessOrEqual")},
      {"LOG", unary("Log")},
      {"LOGICAL_AND", binary("And")},
      {"LOGICAL_NOT", unary("Not")},
      {"LOGICAL_OR", binary("Or")},
      {"LOGISTIC", unary("Sigmoid")},
      {"MAXIMUM", binary("Max")},
      {"MINIMUM", binary("Min")},
      {"MUL", binary("Mul")},
      {"NEG", unary("Neg")},
      {"NOT_EQUAL", not_equal},
      {"POW", binary("Pow")},
      {"PRELU", binary("PRelu")},
      {"QUANTIZE", convert},
      {"RELU", unary("Relu")},
      {"RELU6", clamp(0, 6)},
      {"RELU_0_TO_1", clamp(0, 1)},
      {"RELU_N1_TO_1", clamp(-1, 1)},
      {"ROUND", unary("Round")},
      {"RSQRT", rsqrt},
      {"SELECT", select},
      {"SELECT_V2", select},
      {"SIGN", unary("Sign")},
      {"SIN", unary("Sin")},
      {"SQRT", unary("Sqrt")},
      {"SQUARE", square},
      {"SQUARED_DIFFERENCE", squared_difference},
      {"SUB", binary("Sub")},
      {"TANH", unary("Tanh")},
  };
}

}  // namespace bitwright::tflite_format
