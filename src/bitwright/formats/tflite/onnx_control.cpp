// Ops that call subgraphs.
#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/onnx_rules.h"

namespace bitwright::tflite_format {
namespace {

Values call(Context& c, const Node& node, std::string_view key, const Values& arguments, size_t result_count) {
  const std::vector<BodyId> ids = node.get<Bodies>(key).ids;
  if (ids.size() != 1) throw Refusal{fmt::format("it has no {}", key)};
  Values results = c.call(ids[0], arguments);
  if (results.size() != result_count) {
    throw Refusal{fmt::format("subgraph {} does not return {}", ids[0], counted(result_count, "value"))};
  }
  return results;
}

ValueId if_else(Context& c, const Node& node) {
  const ValueId condition = operand(node, 0);
  const Values arguments(node.inputs.begin() + 1, node.inputs.end());
  const auto branch = [&](std::string_view key) {
    return c.nested([&] { return call(c, node, key, arguments, node.outputs.size()); });
  };
  const Attributes branches{{"then_branch", branch("then_subgraph_index")},
                            {"else_branch", branch("else_subgraph_index")}};
  c.builder().add(Node{"If", {condition}, node.outputs, branches});
  return kNone;
}

/// Loop { go = cond(state); state = go ? body(state) : state }. Testing before the Loop as well would need a second
/// copy of the condition, and calibration would see only some of the values under its names.
ValueId while_loop(Context& c, const Node& node) {
  const Bodies body = c.nested([&] {
    c.builder().input("iteration", DType::Int64, Dims{});
    c.builder().input("running", DType::Bool, Dims{});
    Values state;
    Values next;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const DType type = c.type(operand(node, i));
      state.push_back(c.builder().input("state", type, std::nullopt));
      next.push_back(c.builder().add(Value{.name = "next_state", .dtype = type}));
    }
    const ValueId go = c.reshaped(call(c, node, "cond_subgraph_index", state, 1)[0], {});
    const Bodies step = c.nested([&] { return call(c, node, "body_subgraph_index", state, state.size()); });
    const Bodies stay = c.nested([&] { return state; });
    c.builder().add(Node{"If", {go}, next, {{"then_branch", step}, {"else_branch", stay}}});
    next.insert(next.begin(), go);
    return next;
  });
  Values inputs{kNone, c.constant(Tensor::scalar(1).cast(DType::Bool))};
  inputs.insert(inputs.end(), node.inputs.begin(), node.inputs.end());
  c.builder().add(Node{"Loop", inputs, node.outputs, {{"body", body}}});
  return kNone;
}

ValueId composite(Context& c, const Node& node) {
  const Values results = call(c, node, "decomposition_subgraph_index", node.inputs, node.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) c.assign(node.outputs[i], results[i]);
  return kNone;
}

}  // namespace

Rules control_rules() { return {{"IF", if_else}, {"STABLEHLO_COMPOSITE", composite}, {"WHILE", while_loop}}; }

}  // namespace bitwright::tflite_format
