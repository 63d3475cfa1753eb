#include "bitwright/plan/channel_map.h"

#include <algorithm>

#include "bitwright/ir/uses.h"
#include "bitwright/plan/labels.h"

namespace bitwright {
namespace {

/// Gives each output channel of a layer a label, and follows the labels in running order. Each `follow_` method either
/// accounts for the labels of the flow's inputs, or returns false, and then they freeze.
class Mapper {
 public:
  Mapper(const Graph& graph, const Format& format, const ShapeOf& shape_of)
      : graph_(graph), format_(format), shape_of_(shape_of), uses_(graph) {
    map_.labels.resize(graph.values.size());
  }

  void visit(const Node& node, bool fixed) {
    const Traits traits = format_.traits(graph_, node);
    const Flow flow = fixed || !traits.obstacle.empty() ? Flow{} : format_.flow(graph_, node, shape_of_);
    std::vector<bool> followed(node.inputs.size());
    if (follow(node, traits, flow)) {
      for (const int slot : flow.inputs) followed[slot] = true;
    }
    for (size_t slot = 0; slot < followed.size(); ++slot) {
      if (!followed[slot] && traits.roles[slot] != Role::ShapeOnly) sets_.freeze(labels(node.inputs[slot]));
    }
  }

  ChannelMap finish() && {
    const std::vector<int32_t> numbers = sets_.numbered();
    const auto renumber = [&](std::vector<int32_t>& own) {
      for (int32_t& label : own) label = label == kNone ? kNone : numbers[label];
      return std::ranges::count(own, kNone) < std::ssize(own);
    };
    for (Tensor& labels : map_.labels) {
      if (!labels) continue;
      std::vector<int32_t> own = labels.to_vector<int32_t>();
      labels = renumber(own) ? compacted({labels.shape(), own}) : Tensor{};
    }
    for (auto& [output, own] : map_.layer_inputs) renumber(own);
    for (const int32_t number : numbers) map_.groups = std::max(map_.groups, number + 1);
    return std::move(map_);
  }

 private:
  Tensor labels(ValueId value) const { return value != kNone ? map_.labels[value] : Tensor{}; }

  void assign(ValueId value, const Tensor& labels) {
    if (value == kNone) return;
    const auto elsewhere = [&](const Use& use) { return graph_.nodes[use.node].body != graph_.values[value].body; };
    if (uses_.returned(value) || std::ranges::any_of(uses_.readers(value), elsewhere)) {
      sets_.freeze(labels);
    } else {
      map_.labels[value] = labels;
    }
  }

  bool can_change(ValueId value) const {
    const Tensor* data = graph_.constant(value);
    return data != nullptr && data->dtype() == DType::Float32 && uses_.readers(value).size() == 1 &&
           !uses_.returned(value);
  }

  bool follow(const Node& node, const Traits& traits, const Flow& flow) {
    if (flow.kind == Flow::Kind::Layer) return follow_layer(node, traits, flow);
    if (std::ranges::none_of(flow.inputs, [&](int slot) { return bool{labels(node.input(slot))}; })) return false;
    switch (flow.kind) {
      case Flow::Kind::Move:
        return follow_move(node, flow);
      case Flow::Kind::Sum:
        return follow_sum(node, flow);
      case Flow::Kind::Product:
        return follow_product(node, flow);
      case Flow::Kind::Concat:
        return follow_concat(node, flow);
      default:
        return false;
    }
  }

  bool follow_layer(const Node& node, const Traits& traits, const Flow& flow) {
    const Window& window = traits.window;
    if (traits.kind != OpKind::Layer || window.channels == 0 || window.channel_axis(flow.rank) >= flow.rank)
      return false;
    if (traits.weight_order.empty() && !window.transposed) return false;
    const ValueId bias = node.input(traits.find(Role::Bias));
    if (!can_change(node.input(traits.find(Role::Weight))) || (bias != kNone && !can_change(bias))) return false;
    assign(node.outputs[0], sets_.fresh(flow.rank, window.channel_axis(flow.rank), traits.output_channels));

    const Tensor input = routed(labels(node.inputs[flow.inputs[0]]), flow.routes[0], sets_);
    if (!input) return false;
    const auto channels = labels_along(input, window.channel_axis(input.rank()), window.channels);
    if (channels) map_.layer_inputs[node.outputs[0]] = *channels;
    return channels.has_value();
  }

  bool follow_move(const Node& node, const Flow& flow) {
    bool followed = flow.routes.size() == node.outputs.size();
    for (size_t i = 0; followed && i < flow.routes.size(); ++i) {
      const Tensor result = routed(labels(node.inputs[flow.inputs[0]]), flow.routes[i], sets_);
      assign(node.outputs[i], result);
      followed = bool{result};
    }
    return followed;
  }

  bool follow_sum(const Node& node, const Flow& flow) {
    std::vector<Tensor> parts;
    std::vector<ValueId> constants;
    for (const int slot : flow.inputs) {
      const ValueId operand = node.inputs[slot];
      if (graph_.constant(operand) == nullptr) {
        parts.push_back(with_rank(labels(operand), flow.rank));
        if (!parts.back()) return false;
      } else if (!NodeFlow(graph_, node, shape_of_).is_zero(slot)) {
        constants.push_back(operand);
      }
    }
    const Shape shape = common_shape(parts);
    const Tensor result = broadcast(parts[0], shape);
    for (const Tensor& part : parts) {
      const Tensor other = broadcast(part, shape);
      if (!result || !other) return false;
      for (int64_t i = 0; i < result.size(); ++i) sets_.join(result.values<int32_t>()[i], other.values<int32_t>()[i]);
    }
    if (!std::ranges::all_of(constants, [&](ValueId id) { return label_constant(id, result); })) return false;
    assign(node.outputs[0], compacted(result));
    return true;
  }

  /// Fails unless the constant has an element of its own for each label.
  bool label_constant(ValueId value, const Tensor& labels) {
    const Tensor& data = graph_.values[value].data;
    if (!can_change(value) || data.rank() > labels.rank()) return false;
    const Tensor spread = broadcast(labels, with_rank(data, labels.rank()).shape());
    if (spread) map_.labels[value] = spread.reshaped(data.shape());
    return bool{spread};
  }

  bool follow_product(const Node& node, const Flow& flow) {
    Tensor passed;
    for (const int slot : flow.inputs) {
      if (passed) {
        sets_.freeze(labels(node.inputs[slot]));
      } else {
        passed = labels(node.inputs[slot]);
      }
    }
    const Tensor result = with_rank(passed, flow.rank);
    assign(node.outputs[0], result);
    return bool{result};
  }

  bool follow_concat(const Node& node, const Flow& flow) {
    std::vector<Tensor> parts;
    for (const int slot : flow.inputs) {
      const Tensor own = labels(node.inputs[slot]);
      parts.push_back(with_rank(own ? own : Tensor::scalar(kNone), flow.rank));
      if (!parts.back()) return false;
    }
    const Tensor result = concatenated(parts, flow.axis, flow.sizes);
    assign(node.outputs[0], result);
    return bool{result};
  }

  const Graph& graph_;
  const Format& format_;
  const ShapeOf& shape_of_;
  Uses uses_;
  LabelSets sets_;
  ChannelMap map_;
};

}  // namespace

std::optional<std::vector<int32_t>> ChannelMap::along(ValueId value, int axis, int64_t size) const {
  return labels_along(labels[value], axis, size);
}

std::vector<int32_t> ChannelMap::of_inputs(const Node& node, const Traits& traits) const {
  const auto found = layer_inputs.find(node.outputs[0]);
  return found != layer_inputs.end() ? found->second : std::vector<int32_t>(traits.window.channels, kNone);
}

std::vector<ValueId> shapes_wanted(const Graph& graph, const Format& format) {
  std::vector<bool> wanted(graph.values.size());
  for (const Node& node : graph.nodes) {
    bool asked = false;
    format.flow(graph, node, [&](ValueId /*value*/) {
      asked = true;
      return std::optional<Shape>{};
    });
    if (!asked) continue;
    // An answer may lead to another question about the same node.
    for (const auto* operands : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *operands) {
        if (id != kNone && graph.values[id].dtype == DType::Float32 && !graph.values[id].static_shape())
          wanted[id] = true;
      }
    }
  }
  std::vector<ValueId> ids;
  for (ValueId id = 0; id < std::ssize(wanted); ++id) {
    if (wanted[id]) ids.push_back(id);
  }
  return ids;
}

ChannelMap map_channels(const Graph& graph, const Format& format, const ShapeOf& shape_of,
                        const std::vector<bool>& fixed) {
  Mapper mapper(graph, format, shape_of);
  for (NodeId id = 0; id < graph.node_count(); ++id) mapper.visit(graph.nodes[id], fixed[id]);
  return std::move(mapper).finish();
}

std::vector<float> factors_of(std::span<const int32_t> groups, std::span<const float> factors) {
  std::vector<float> own;
  for (const int32_t group : groups) own.push_back(group == kNone ? 1 : factors[group]);
  return own;
}

}  // namespace bitwright
