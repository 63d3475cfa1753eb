#include "bitwright/train/gradient_rules.h"

#include <set>

#include "bitwright/base/error.h"
#include "bitwright/train/ops.h"
#include "bitwright/train/test_gradients.h"

namespace bitwright::training {
namespace {

using namespace std::string_literals;

/// One node.
struct Case {
  std::string op;
  std::vector<Operand> operands;
  Attributes attributes;
  size_t outputs = 1;
  std::vector<size_t> read{0};  ///< The outputs that the loss depends on.
  int64_t opset = kOpset;
  Told least = Told::Nothing;

  Formula formula() const {
    const auto results = [*this](const std::vector<Term>& inputs) {
      const std::vector<Term> all = op_with_outputs(outputs, op, inputs, attributes);
      std::vector<Term> chosen;
      for (const size_t index : read) chosen.push_back(all[index]);
      return chosen;
    };
    return {operands, results, opset};
  }
};
using Cases = std::vector<Case>;

void PrintTo(const Case& one, std::ostream* out) {
  *out << one.op << " of " << to_text(one.operands[0].data.shape());
  for (const auto& [name, value] : one.attributes) *out << ", " << name;
}

const auto p = [](const Shape& shape) { return parameter(shape); };
Operand above_zero(const Shape& shape) { return parameter(shape, 0.5F, 2); }
Operand numbers(std::vector<float> values) { return {Tensor::list(std::move(values)), Operand::Kind::Parameter}; }
Operand ints(Shape values) { return setting(Tensor::list(std::move(values))); }
Operand ints(Shape shape, Shape values) { return setting(Tensor(std::move(shape), std::move(values))); }
Operand floats(std::vector<float> values) { return setting(Tensor::list(std::move(values))); }
Operand flags(Shape shape, Shape values) {
  return setting(Tensor(std::move(shape), std::move(values)).cast(DType::Bool));
}

void add(Cases& cases, const Cases& more) { cases.insert(cases.end(), more.begin(), more.end()); }

Cases arithmetic_cases() {
  Cases cases;
  for (const char* name : {"Abs", "Asinh", "Atan", "Ceil", "Cos", "Cosh", "Dropout", "Erf", "Exp", "EyeLike", "Floor",
                           "Hardmax", "Identity", "Neg", "Round", "Sign", "Sin", "Sinh"}) {
    cases.push_back({name, {p({3, 4})}});
  }
  for (const char* name : {"Acos", "Asin", "Atanh", "Tan"}) cases.push_back({name, {parameter({7}, -0.9F, 0.9F)}});
  for (const char* name : {"Acosh", "Log", "Reciprocal", "Sqrt"}) cases.push_back({name, {parameter({7}, 1.2F, 4)}});
  for (const char* name : {"Add", "Sub", "Mul", "Div", "Pow", "Min", "Max"}) {
    add(cases, {{name, {parameter({2, 3}, 0.3F, 2.3F), above_zero({2, 3})}},
                {name, {above_zero({2, 1, 3}), above_zero({4, 1})}},
                {name, {above_zero({}), above_zero({2, 3})}}});
  }
  for (const char* name : {"Sum", "Mean", "Min", "Max"}) cases.push_back({name, {p({2, 3}), p({3}), p({2, 1})}});
  add(cases, {
                 {"Max", {numbers({1, 2}), numbers({1, 0})}},
                 {"Pow", {p({5}), setting(Tensor::scalar(2.F))}},
                 {"Pow", {p({5}), ints({3})}},
                 {"Pow", {numbers({0, 0, 0}), floats({0, 1, 2})}},
                 {"Pow", {floats({0, 2}), above_zero({2})}},
                 {"Mod", {parameter({2, 3}, -5, 5), above_zero({3})}, {{"fmod", 1}}},
                 {"Where", {flags({2, 1}, {1, 0}), p({2, 3}), p({3})}},
                 {"Cast", {p({3})}, {{"to", 1}}},
                 {"CastLike", {p({3}), p({2})}},
                 {"Dropout", {p({3}), setting(Tensor::scalar(0.5F)), {flags({}, {0}).data}}},
             });
  return cases;
}

Cases activation_cases() {
  const Operand x = parameter({3, 2, 4}, -4, 4.2F);
  Cases cases;
  for (const char* name :
       {"Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "LogSoftmax", "Mish", "Relu", "Selu",
        "Shrink", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"}) {
    cases.push_back({name, {x}});
  }
  for (const char* name : {"Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "ThresholdedRelu"}) {
    add(cases, {{name, {x}, {{"alpha", 0.7F}}}, {name, {x}, {{"alpha", -0.7F}}}});
  }
  add(cases, {
                 {"Clip", {x, parameter({}, -1, -1), parameter({}, 2, 2)}},
                 {"Clip", {x, setting(Tensor::scalar(0.F)), setting(Tensor::scalar(3.F))}},
                 {"Clip", {x, parameter({}, -1, -1)}},
                 {"Clip", {x, {}, parameter({}, 2, 2)}},
                 {"Gelu", {x}, {{"approximate", "tanh"s}}},
                 {"PRelu", {x, p({2, 1})}},
                 {"Softmax", {x}, {{"axis", 0}}},
                 {"LogSoftmax", {x}, {{"axis", -2}}},
                 {.op = "Swish", .operands = {x}, .attributes = {{"alpha", 1.7F}}, .opset = 24},
             });
  return cases;
}

Cases matrix_cases() {
  const auto einsum = [](const char* equation, std::vector<Operand> operands) {
    return Case{"Einsum", std::move(operands), {{"equation", std::string(equation)}}};
  };
  return {
      {"MatMul", {p({2, 3}), p({3, 4})}},
      {"MatMul", {p({2, 2, 3}), p({3, 4})}},
      {"MatMul", {p({2, 3}), p({2, 3, 4})}},
      {"MatMul", {p({2, 3, 2, 4}), p({2, 3, 4, 2})}},
      {"MatMul", {p({2, 1, 2, 4}), p({3, 4, 1})}},
      {"MatMul", {p({3}), p({3, 4})}},
      {"MatMul", {p({3}), p({2, 3, 4})}},
      {"MatMul", {p({2, 4, 3}), p({3})}},
      {"MatMul", {p({3}), p({3})}},
      {"Gemm", {p({2, 3}), p({3, 4})}},
      {"Gemm", {p({2, 3}), p({4, 3}), p({4})}, {{"transB", 1}}},
      {"Gemm", {p({3, 2}), p({3, 4}), p({2, 1})}, {{"transA", 1}, {"alpha", 0.5F}, {"beta", 2.F}}},
      {"Gemm", {p({3, 2}), p({4, 3}), p({})}, {{"transA", 1}, {"transB", 1}, {"alpha", 0.5F}}},
      einsum("bqd, bkd -> bqk", {p({2, 3, 2}), p({2, 4, 2})}),
      einsum("...ij,jk->...ik", {p({2, 2, 3}), p({3, 4})}),
      einsum("...ij,...jk", {p({2, 2, 3}), p({1, 3, 4})}),
      einsum("kj,ji", {p({2, 3}), p({3, 4})}),
      einsum("ij->j", {p({2, 3})}),
      einsum("i,ij,j->", {p({2}), p({2, 3}), p({3})}),
  };
}

Cases attention_cases() {
  const Operand q = p({2, 4, 3, 2});
  const Operand k = p({2, 2, 4, 2});
  const Operand v = p({2, 2, 4, 3});
  const Operand cosines = setting(random_tensor({5, 2}, 1));
  const Operand sines = setting(random_tensor({5, 2}, 2));
  const Operand positions = ints({1, 3}, {4, 0, 2});
  Cases cases{
      {"Attention", {p({2, 2, 3, 2}), k, v}},
      {"Attention", {q, k, v, p({3, 4})}, {{"scale", 0.3F}}},
      {"Attention", {q, k, v, flags({3, 4}, {1, 0, 1, 1, 0, 1, 1, 0, 1, 1, 1, 1})}},
      {"Attention",
       {p({2, 3, 8}), p({2, 3, 4}), p({2, 3, 6})},
       {{"q_num_heads", 4}, {"kv_num_heads", 2}, {"is_causal", 1}}},
      {"RotaryEmbedding", {p({1, 2, 3, 4}), cosines, sines, positions}},
      {"RotaryEmbedding",
       {p({1, 3, 12}), cosines, sines, positions},
       {{"num_heads", 2}, {"interleaved", 1}, {"rotary_embedding_dim", 4}}},
  };
  for (Case& one : cases) {
    one.opset = 23;
    // With the heads on the last axis, ONNX infers a wrong shape unless that axis is fixed.
    if (one.op == "Attention" && one.operands[0].data.rank() == 3) one.least = Told::Sizes;
  }
  return cases;
}

Cases reduction_cases() {
  Cases cases;
  for (const std::string kind : {"L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"}) {
    const Operand x = kind == "LogSum" ? above_zero({2, 3, 2}) : p({2, 3, 2});
    add(cases, {{"Reduce" + kind, {x}, {{"keepdims", 0}}},
                {"Reduce" + kind, {x, ints({1})}},
                {"Reduce" + kind, {x, ints({0, -1})}, {{"keepdims", 0}}}});
  }
  add(cases, {
                 {"ReduceSum", {p({2, 3}), ints({})}, {{"noop_with_empty_axes", 1}}},
                 {"ReduceMean", {p({2, 3}), ints({})}, {{"keepdims", 0}}},
                 {"ReduceMax", {numbers({1, 1, 0})}},
                 {"ReduceL2", {numbers({0, 0})}},
                 {"ReduceProd", {numbers({2, 0, 3})}},
                 {"ReduceProd", {numbers({2, 0, 0})}},
                 {"GlobalAveragePool", {p({2, 3, 2, 4})}},
                 {"GlobalMaxPool", {p({2, 3, 4})}},
                 {"CumSum", {p({3, 4}), ints({}, {1})}},
                 {"CumSum", {p({3, 4}), ints({}, {-2})}, {{"exclusive", 1}, {"reverse", 1}}},
             });
  return cases;
}

Cases norm_cases() {
  const Operand x = p({2, 4, 2, 3});
  const Operand gain = above_zero({4});
  return {
      {"BatchNormalization", {x, gain, p({4}), p({4}), gain}, {{"epsilon", 0.1F}}},
      {"BatchNormalization", {p({3, 4}), gain, p({4}), p({4}), gain}},
      {"InstanceNormalization", {x, gain, p({4})}, {{"epsilon", 0.1F}}},
      {"GroupNormalization", {x, gain, p({4})}, {{"num_groups", 2}}},
      {"LayerNormalization", {p({2, 3, 4}), gain, p({4})}},
      {"LayerNormalization", {x, p({2, 3})}, {{"axis", 2}, {"epsilon", 0.1F}}},
      {.op = "RMSNormalization", .operands = {p({2, 3, 4}), gain}, .opset = 23},
      {.op = "RMSNormalization", .operands = {x, p({2, 3})}, .attributes = {{"axis", -2}}, .opset = 23},
      {"LpNormalization", {p({3, 4})}},
      {"LpNormalization", {p({3, 4})}, {{"p", 1}, {"axis", 0}}},
      {"LRN", {x}, {{"size", 3}, {"alpha", 0.8F}, {"beta", 0.6F}, {"bias", 2.F}}},
  };
}

Cases shape_cases() {
  const Operand x = p({2, 3, 4});
  Cases cases{
      {"Reshape", {x, ints({0, -1, 2})}},
      {"Flatten", {x}, {{"axis", 2}}},
      {"Squeeze", {p({1, 3, 1}), ints({-1})}},
      {"Unsqueeze", {p({}), ints({0, 1})}},
      {"Expand", {p({3, 1}), ints({2, 1, 4})}},
      {"Tile", {p({2, 3}), ints({2, 3})}},
      {"Transpose", {x}},
      {"Transpose", {x}, {{"perm", Shape{1, 2, 0}}}},
      {"Concat", {x, p({2, 1, 4}), p({2, 2, 4})}, {{"axis", -2}}},
      {"Concat", {p({2, 0, 4}), x}, {{"axis", 1}}},
      {"Split", {x, ints({1, 2, 1})}, {{"axis", -1}}, 3, {0, 2}},
      {"Split", {x}, {{"axis", 1}, {"num_outputs", 2}}, 2, {1}},
      {"Slice", {x, ints({1, -2}), ints({2, INT64_MAX})}},
      {"Slice", {x, ints({-9, 1}), ints({-1, 2}), ints({-1, 1}), ints({1, 1})}},
      {"Slice", {x, {Tensor::list<int32_t>({1})}, {Tensor::list<int32_t>({3})}, {Tensor::list<int32_t>({2})}}},
      {"Slice", {x, ints({-1, 0}), ints({INT64_MIN, 3}), ints({2, 1}), ints({-2, 2})}},
      {"Pad", {x, ints({0, 1, -1, 0, 2, 1})}},
      {"Pad", {x, ints({1, 2}), p({}), ints({-1})}},
      {"Gather", {p({4, 3}), ints({2, 3}, {0, 3, 3, -1, 1, 0})}},
      {"Gather", {x, ints({2, 0, 2})}, {{"axis", 1}}},
      {"Gather", {x, {Tensor::list<int32_t>({1, 1})}}, {{"axis", -1}}},
      {"Gather", {x, ints({}, {-2})}, {{"axis", -2}}},
      {"GatherElements", {p({2, 3}), ints({2, 2}, {2, 2, -3, 1})}, {{"axis", 1}}},
      {"GatherND", {x, ints({3, 2}, {0, 1, 1, 2, 0, 1})}},
      {"GatherND", {x, ints({2, 1}, {2, 0})}, {{"batch_dims", 1}}},
      {"Compress", {x, flags({3}, {1, 0, 1})}, {{"axis", 1}}},
      {"TopK", {x, ints({2})}, {}, 2},
      {"Trilu", {x, ints({}, {1})}, {{"upper", 0}}},
      {"ReverseSequence", {x, ints({2, 3})}, {{"batch_axis", 0}, {"time_axis", 1}}},
      {"SpaceToDepth", {p({1, 2, 4, 2})}, {{"blocksize", 2}}},
  };
  for (const std::string mode : {"reflect", "edge", "wrap"}) {
    cases.push_back({"Pad", {x, ints({0, 1, 2, 0, 2, 1}), setting(Tensor::scalar(0.F))}, {{"mode", mode}}});
  }
  for (const std::string mode : {"DCR", "CRD"}) {
    cases.push_back({"DepthToSpace", {p({2, 12, 1, 2})}, {{"blocksize", 2}, {"mode", mode}}});
  }
  for (const std::string reduction : {"none", "add"}) {
    add(cases,
        {{"ScatterND", {p({4, 2}), ints({2, 1}, {3, 1}), p({2, 2})}, {{"reduction", reduction}}},
         {"ScatterElements", {p({2, 3}), ints({2, 1}, {2, 0}), p({2, 1})}, {{"reduction", reduction}, {"axis", 1}}}});
  }
  return cases;
}

/// The forms of a 3 by 2 window that pools and convolutions share.
std::vector<Attributes> window_forms() {
  const Shape strides{2, 3};
  return {
      {},
      {{"strides", strides}},
      {{"strides", Shape{3, 2}}},
      {{"pads", Shape{1, 0, 2, 1}}},
      {{"pads", Shape{1, 1, 0, 1}}, {"strides", strides}},
      {{"dilations", Shape{2, 3}}, {"pads", Shape{1, 1, 1, 0}}, {"strides", Shape{1, 2}}},
      {{"auto_pad", "SAME_UPPER"s}, {"strides", Shape{2, 1}}},
      {{"auto_pad", "SAME_LOWER"s}, {"strides", Shape{2, 1}}},
      {{"auto_pad", "VALID"s}, {"strides", strides}},
  };
}

Attributes with(Attributes attributes, const Attributes& more) {
  attributes.insert(attributes.end(), more.begin(), more.end());
  return attributes;
}

Cases pool_cases() {
  const Operand x = p({2, 2, 6, 4});
  Cases cases;
  for (const char* name : {"AveragePool", "MaxPool"}) {
    const Attributes kernel{{"kernel_shape", Shape{3, 2}}};
    for (const Attributes& form : window_forms()) {
      cases.push_back({name, {x}, with(form, kernel)});
      if (name == "AveragePool"s) cases.push_back({name, {x}, with(with(form, kernel), {{"count_include_pad", 1}})});
    }
    add(cases, {{name, {x}, with(kernel, {{"strides", Shape{2, 3}}, {"ceil_mode", 1}})},
                {name, {x}, {{"kernel_shape", Shape{6, 4}}}},
                {name, {p({2, 2, 7})}, {{"kernel_shape", Shape{3}}, {"strides", Shape{2}}, {"pads", Shape{1, 1}}}}});
  }
  add(cases,
      {{"AveragePool", {x}, {{"kernel_shape", Shape{1, 1}}, {"strides", Shape{3, 4}}, {"auto_pad", "SAME_UPPER"s}}},
       {"AveragePool", {p({1, 2, 3, 4, 3})}, {{"kernel_shape", Shape{2, 2, 2}}}},
       {"AveragePool",
        {x},
        {{"kernel_shape", Shape{3, 3}},
         {"strides", Shape{2, 2}},
         {"pads", Shape{1, 1, 1, 1}},
         {"ceil_mode", 1},
         {"count_include_pad", 1}}}});
  return cases;
}

Cases convolution_cases() {
  const Operand x = parameter({2, 4, 6, 4}, -1, 1);
  const auto w = [](const Shape& shape) { return parameter(shape, -0.5F, 0.5F); };
  Cases cases;
  for (const Attributes& form : window_forms()) {
    add(cases, {{"Conv", {x, w({3, 4, 3, 2}), p({3})}, form},
                {"Conv", {x, w({4, 1, 3, 2})}, with(form, {{"group", 4}})},
                {"ConvTranspose", {p({2, 2, 3, 3}), w({2, 3, 3, 2}), p({3})}, form}});
  }
  add(cases,
      {
          {"Conv", {x, w({3, 4, 1, 1})}},
          {"Conv", {x, w({3, 4, 1, 1})}, {{"strides", Shape{2, 2}}}},
          {"Conv", {x, w({6, 2, 3, 3}), p({6})}, {{"group", 2}, {"pads", Shape{1, 1, 1, 1}}}},
          {"Conv", {x, w({8, 1, 3, 3})}, {{"group", 4}}},
          {"Conv", {p({2, 2, 7}), w({3, 2, 3}), p({3})}, {{"strides", Shape{2}}, {"pads", Shape{2, 0}}}},
          {"ConvTranspose", {p({1, 4, 2, 3}), w({4, 3, 2, 2}), p({6})}, {{"group", 2}, {"strides", Shape{2, 2}}}},
          {"ConvTranspose",
           {p({1, 2, 2, 3}), w({2, 2, 3, 3})},
           {{"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}, {"output_padding", Shape{1, 0}}}},
          {"ConvTranspose", {p({2, 2, 4}), w({2, 3, 3})}, {{"strides", Shape{2}}, {"pads", Shape{1, 0}}}},
      });
  for (Case& one : cases) one.least = Told::Ranks;  // The rules count the spatial axes on the weight.
  return cases;
}

Cases resize_cases() {
  const Operand x = p({2, 2, 3, 5});
  const Operand scales = floats({1, 1, 2.5F, 0.7F});
  const Operand sizes = ints({2, 2, 7, 2});
  Cases cases;
  for (const std::string mode : {"nearest", "linear", "cubic"}) {
    for (const std::string coordinates :
         {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"}) {
      const Attributes form{{"mode", mode}, {"coordinate_transformation_mode", coordinates}};
      add(cases, {{"Resize", {x, {}, scales}, form}, {"Resize", {x, {}, {}, sizes}, form}});
    }
  }
  const Attributes linear{{"mode", "linear"s}};
  add(cases,
      {
          {"Resize", {x, floats({}), floats({}), sizes}, {{"nearest_mode", "ceil"s}}},
          {"Resize", {x, {}, floats({1, 2, 2, 1})}, linear},
          {"Resize", {x, {}, floats({2, 3})}, {{"axes", Shape{3, 2}}}},
          {"Resize", {p({2, 2, 3}), {}, floats({1, 1, 2})}, linear},
          {"Resize", {x, {}, {}, sizes}, with(linear, {{"antialias", 1}})},
          {"Resize",
           {x, floats({0, 0, 0.2F, 0.1F, 1, 1, 1.3F, 0.8F}), {}, sizes},
           with(linear, {{"coordinate_transformation_mode", "tf_crop_and_resize"s}, {"extrapolation_value", 3.F}})},
      });
  return cases;
}

Cases all_cases() {
  Cases cases;
  for (const auto family : {arithmetic_cases, activation_cases, matrix_cases, attention_cases, reduction_cases,
                            norm_cases, shape_cases, pool_cases, convolution_cases, resize_cases}) {
    add(cases, family());
  }
  return cases;
}

/// With the axes of the parameters and results rotated, as in the view of a model whose channels come last. The runtime
/// then moves Transposes through the gradient's nodes, and gets some forms of them wrong.
Formula between_transposes(const Formula& plain) {
  const auto rotation = [](int rank, int by) {
    std::vector<int> order(rank);
    for (int axis = 0; axis < rank; ++axis) order[axis] = (axis + rank + by) % rank;
    return order;
  };
  const auto rotated = [=](Term x, int rank, int by) {
    const std::vector<int> order = rotation(rank, by);
    return rank < 2 ? x : transpose(x, {order.begin(), order.end()});
  };
  const Trial trial(plain, Told::Sizes);
  const int result_rank = Step(trial.graph, {}).run(trial.feeds).outputs[0].rank();
  Formula formula = plain;
  for (Operand& operand : formula.operands) {
    if (operand.kind != Operand::Kind::Parameter) continue;
    operand.data = operand.data.transposed(rotation(operand.data.rank(), 1));
  }
  formula.results = [=](std::vector<Term> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Operand& operand = plain.operands[i];
      if (operand.kind == Operand::Kind::Parameter) inputs[i] = rotated(inputs[i], operand.data.rank(), -1);
    }
    std::vector<Term> results = plain.results(inputs);
    for (Term& result : results) result = rotated(result, result_rank, 1);
    return results;
  };
  return formula;
}

class GradientRule : public testing::TestWithParam<Case> {};

TEST_P(GradientRule, AgreesWithCentralDifferences) {
  const Formula formula = GetParam().formula();
  try {
    if (formula.opset > kOpset) Step(Trial(formula, Told::Sizes).graph, {});
  } catch (const Error& too_new) {
    GTEST_SKIP() << too_new.what();
  }
  expect_right_gradients(formula, GetParam().least);
  if (GetParam().op == "Pad" && formula.operands.size() == 4) return;  // The runtime fails on the op itself.
  SCOPED_TRACE("between transposes");
  expect_right_gradients(between_transposes(formula), Told::Sizes);
}

INSTANTIATE_TEST_SUITE_P(Op, GradientRule, testing::ValuesIn(all_cases()),
                         [](const auto& one) { return one.param.op + "_" + std::to_string(one.index); });

TEST(GradientRules, EachStandardOpHasACase) {
  std::set<std::string> checked{"SequenceAt", "SplitToSequence"};  // These two only work together; see below.
  for (const Case& one : all_cases()) checked.insert(one.op);
  for (const auto& [name, rule] : all_rules()) {
    if (name.find('.') == std::string::npos) {
      EXPECT_TRUE(checked.contains(name)) << name;
    }
  }
}

TEST(GradientRules, PartsOfASplitSequence) {
  for (const Operand& sizes : {Operand{}, ints({}, {2}), ints({1, 3, 1})}) {
    const auto parts = [](const std::vector<Term>& x) {
      const Term sequence = op("SplitToSequence", x, {{"axis", 1}, {"keepdims", x[1] ? 1 : 0}});
      const auto at = [&](int64_t place) { return op("SequenceAt", {sequence, x[0].constant(Tensor::scalar(place))}); };
      return std::vector{at(0), at(-1)};
    };
    expect_right_gradients({{p({2, 5, 3}), sizes}, parts});
  }
}

TEST(GradientRules, BatchNormByTheBatchsStatistics) {
  for (const Shape& shape : {Shape{5, 3}, Shape{2, 3, 4}, Shape{2, 3, 2, 3}}) {
    expect_right_gradients({{p(shape), above_zero({3}), p({3})}, [](const std::vector<Term>& x) {
                              return std::vector{batch_norm(x[0], x[1], x[2], 0.01F).output};
                            }});
  }
}

TEST(GradientRules, GradientsStayFloat32ThroughDoubles) {
  expect_right_gradients({{p({2, 3})}, [](const std::vector<Term>& x) {
                            const Term wide = op("Cast", {x[0]}, {{"to", 11}});
                            return std::vector{op("Cast", {op("Tanh", {wide * wide})}, {{"to", 1}})};
                          }});
}

}  // namespace
}  // namespace bitwright::training
