#include "bitwright/plan/one_weights.h"

#include "bitwright/base/text.h"
#include "bitwright/ir/split_constants.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/plan/one_rules.h"

namespace bitwright::one {
namespace {

struct Weight {
  NodeId node;
  int index;
  ValueId value;
  int channel_axis;
};

/// The float32 constants that the nodes with `feature` in their rule have as weights.
std::vector<Weight> weights_of(const Graph& graph, const Format& format, bool Rule::* feature) {
  std::vector<Weight> weights;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    if (!(rule_for(node).value_or(Rule{}).*feature)) continue;
    const Traits traits = format.traits(graph, node);
    const int index = traits.find(Role::Weight);
    const Tensor* data = index < 0 ? nullptr : graph.constant(node.inputs[index]);
    if (data != nullptr && data->dtype() == DType::Float32) {
      weights.push_back({id, index, node.inputs[index], traits.weight_axis});
    }
  }
  return weights;
}

/// Whether each block of `grid` is about as fine as `fitted` and spans the same values.
bool serves(const Encoding& grid, const Encoding& fitted) {
  if (grid.scale.size() != fitted.scale.size() || grid.zero_point.size() != fitted.scale.size()) return false;
  for (size_t i = 0; i < grid.scale.size(); ++i) {
    const int64_t zero = grid.zero_point[i];
    const bool valid = fitted.scheme.symmetric ? zero == 0 : 0 <= zero && zero <= fitted.scheme.highest();
    const bool near =
        std::abs(zero - fitted.zero_point[i]) <= 1 && std::abs(grid.scale[i] / fitted.scale[i] - 1) < 0.01;
    if (!valid || !near) return false;
  }
  return true;
}

}  // namespace

Encoding encode_weight(const Value& weight, int channel_axis, LayerType type) {
  const ValueExtent extent = extent_of(weight.data.values<float>());
  if (extent.has_nan || extent.has_infinity) throw error("the weight '{}' holds NaN or infinity", weight.name);
  const bool per_channel = type.per_channel && channel_axis >= 0;
  Encoding fitted =
      encode_constant(type.type, weight.data, per_channel ? Granularity::per_channel(channel_axis) : Granularity{});
  if (weight.encoding && serves(*weight.encoding, fitted)) {
    return {fitted.scheme, weight.encoding->scale, weight.encoding->zero_point};
  }
  return fitted;
}

Graph with_rounded_weights(Graph graph, const Format& format, const std::vector<LayerType>& types) {
  graph = split_shared_constants(std::move(graph));
  for (const Weight& weight : weights_of(graph, format, &Rule::layer)) {
    Value& value = graph.values[weight.value];
    const Encoding grid = encode_weight(value, weight.channel_axis, types[weight.node]);
    value.set_data(fake_quantize(value.data, grid));
    value.encoding = grid;
  }
  return graph;
}

Plan weight_only_plan(const Graph& graph, const Format& format, DType type) {
  Plan plan;
  for (const Weight& weight : weights_of(graph, format, &Rule::weight_only)) {
    plan.at[Port::input(weight.node, weight.index)] = static_cast<QuantizerId>(plan.quantizers.size());
    plan.quantizers.push_back({encode_weight(graph.values[weight.value], weight.channel_axis, {type, true}), Pinned{}});
  }
  return plan;
}

}  // namespace bitwright::one
