#include "bitwright/plan/one_verify.h"

#include "bitwright/base/text.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/one_rules.h"

namespace bitwright::one {
namespace {

/// The inputs and then the outputs that stand for real numbers.
std::vector<const Value*> real_operands(const Graph& graph, const Node& node) {
  std::vector<const Value*> operands;
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) {
      if (id == kNone) continue;
      const Value& value = graph.values[id];
      if (is_float(value.dtype) || value.encoding) operands.push_back(&value);
    }
  }
  return operands;
}

/// Each check returns the first rule that is broken, or nothing.
class NodeCheck {
 public:
  NodeCheck(const Graph& graph, const Node& node, Rule rule, Traits traits, std::optional<LayerType> expected)
      : graph_(graph), node_(node), rule_(std::move(rule)), traits_(std::move(traits)), expected_(expected) {}

  std::string run() const {
    for (const auto check : {&NodeCheck::types, &NodeCheck::parameters, &NodeCheck::bias, &NodeCheck::outputs}) {
      std::string broken = (this->*check)();
      if (!broken.empty()) return broken;
    }
    return "";
  }

 private:
  const Value* operand(Role role) const {
    const ValueId id = node_.input(traits_.find(role));
    return id == kNone ? nullptr : &graph_.values[id];
  }

  std::string types() const {
    const std::vector<const Value*> operands = real_operands(graph_, node_);
    const DType type = expected_ ? expected_->type : operands.front()->dtype;
    for (const Value* value : operands) {
      DType wanted = type;
      if (rule_.layer && value == operand(Role::Bias)) wanted = type == DType::Int16 ? DType::Int64 : DType::Int32;
      if (!value->encoding || is_float(value->dtype)) return fmt::format("'{}' is not quantized", value->name);
      if (value->dtype != wanted) {
        return fmt::format("'{}' is {}, not {}", value->name, to_text(value->dtype), to_text(wanted));
      }
      const std::vector<float>& scales = value->encoding->scale;
      if (!std::ranges::all_of(scales, [](float scale) { return std::isfinite(scale) && scale > 0; })) {
        return fmt::format("'{}' has a scale that is not positive and finite", value->name);
      }
      if (!value->data && scales.size() != 1) return fmt::format("'{}' must have one scale", value->name);
    }
    return "";
  }

  std::string granularity(const Value& value, int axis) const {
    if (!value.encoding || !value.data || axis < 0) return "";
    const int64_t count = std::ssize(value.encoding->scale);
    const int64_t wanted = (expected_ ? expected_->per_channel : count > 1) ? value.data.shape().at(axis) : 1;
    if (count == wanted && (count == 1 || value.encoding->scheme.granularity.channel_axis() == axis)) return "";
    return fmt::format("'{}' must have {} along axis {}", value.name, counted(wanted, "scale"), axis);
  }

  std::string parameters() const {
    if (rule_.layer && operand(Role::Weight) != nullptr)
      return granularity(*operand(Role::Weight), traits_.weight_axis);
    for (const int index : rule_.constants) {
      if (!rule_.exact || node_.input(index) == kNone) continue;
      const Value& value = graph_.values[node_.inputs[index]];
      std::string broken = granularity(value, value.rank() - 1);
      if (!broken.empty()) return broken;
    }
    return "";
  }

  std::string bias() const {
    if (!rule_.layer) return "";
    const auto scales = [&](Role role) {
      const Value* value = operand(role);
      return value != nullptr && value->encoding ? value->encoding->scale : std::vector<float>{};
    };
    const std::vector<float> bias = scales(Role::Bias);
    if (bias.empty()) return "";
    const std::vector<float> input = scales(Role::Data);
    const auto is_product = [&](float own, float weight) { return std::abs(own - input[0] * weight) <= 1e-10; };
    if (!input.empty() && std::ranges::equal(bias, scales(Role::Weight), is_product)) return "";
    return "its bias must have the input's scale times the weight's";
  }

  std::string outputs() const {
    const Value& input = *real_operands(graph_, node_).front();
    for (const ValueId id : node_.outputs) {
      if (id == kNone) continue;
      const Value& output = graph_.values[id];
      if (!output.encoding || !input.encoding) continue;
      const Encoding& encoding = *output.encoding;
      if (rule_.forward == Rule::Forward::Verified && !encoding.same_meaning(*input.encoding)) {
        return fmt::format("'{}' must have the scale and zero point of '{}'", output.name, input.name);
      }
      if (rule_.scale == OutputScale::Integer) {
        if (encoding.scale[0] != std::round(encoding.scale[0])) return "its output must have a whole number as scale";
      } else if (rule_.scale != OutputScale::FromRange) {
        const Encoding fixed = encode_output(output.dtype, rule_.scale, {});
        if (!encoding.same_meaning(fixed)) return fmt::format("its output must be {}", to_text(fixed));
      }
    }
    return "";
  }

  const Graph& graph_;
  const Node& node_;
  Rule rule_;
  Traits traits_;
  std::optional<LayerType> expected_;
};

}  // namespace

void require_float(const Graph& graph) {
  for (const Value& value : graph.values) {
    if (value.encoding && !is_float(value.dtype)) {
      throw error("the model is quantized already: '{}' is {}; start from a float32 model", value.name,
                  to_text(value.dtype));
    }
  }
}

void precheck(const Graph& graph) {
  require_float(graph);
  for (const Node& node : graph.nodes) {
    const std::vector<const Value*> operands = real_operands(graph, node);
    if (operands.empty()) continue;
    const std::string where = fmt::format("{} '{}'", node.op, graph.label(node).name);
    for (const Value* value : operands) {
      if (value->dtype != DType::Float32) {
        throw error("{}: '{}' is {}; start from a float32 model", where, value->name, to_text(value->dtype));
      }
    }
    const std::optional<Rule> rule = rule_for(node);
    if (!rule) throw error("{}: ONE's rules do not cover this op; `bitwright quantize` can leave it in float", where);
    for (const int index : rule->constants) {
      if (node.input(index) != kNone && graph.constant(node.input(index)) == nullptr) {
        throw error("{}: its input '{}' must be a constant", where, graph.values[node.inputs[index]].name);
      }
    }
  }
}

std::vector<std::string> violations(const Graph& typed, const Format& format, const Expected& expected) {
  std::vector<std::string> found;
  for (const Node& node : typed.nodes) {
    if (is_conversion(node) || real_operands(typed, node).empty()) continue;
    const std::optional<Rule> rule = rule_for(node);
    const bool is_layer = !node.outputs.empty() && node.bodies().empty();
    const auto asked = is_layer ? expected.find(typed.values[node.outputs[0]].name) : expected.end();
    const std::optional<LayerType> type = asked == expected.end() ? std::nullopt : std::optional(asked->second);
    const std::string broken = rule ? NodeCheck(typed, node, *rule, format.traits(typed, node), type).run()
                                    : "ONE's rules do not cover this op";
    if (!broken.empty()) found.push_back(fmt::format("{} '{}': {}", node.op, typed.label(node).name, broken));
  }
  return found;
}

}  // namespace bitwright::one
