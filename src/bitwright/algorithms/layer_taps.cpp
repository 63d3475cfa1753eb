#include "bitwright/algorithms/layer_taps.h"

#include <unordered_map>

#include "bitwright/formats/onnx/format.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/target.h"

namespace bitwright {
namespace {

/// Whether the port rounds an activation to a fixed grid, inside the model.
bool rounds_activation(Port port, const Encoding& encoding, const std::vector<Traits>& traits) {
  if (encoding.scale.empty() || port.side == Port::Side::Constant) return false;
  if (port.is_end()) return port.owner != kMainBody;
  const Traits& own = traits[port.owner];
  if (own.kind == OpKind::Recurrent) return false;
  return port.side == Port::Side::Output ||
         (own.roles[port.index] != Role::Weight && own.roles[port.index] != Role::Bias);
}

Graph simulated(const Graph& graph, Plan plan, const Format& format, const std::vector<Traits>& traits) {
  std::erase_if(plan.at, [&](const auto& entry) {
    return !rounds_activation(entry.first, plan.quantizers[entry.second].encoding, traits);
  });
  const Target plain;
  const Format& onnx = onnx_format::format();
  Graph view = format.to_onnx(format.lower(apply(graph, plan), plain));
  return &format == &onnx ? view : onnx.lower(std::move(view), plain);
}

/// A computed value of an ONNX view.
struct Place {
  ValueId value = kNone;
  bool channels_last = true;
};

class ViewIndex {
 public:
  explicit ViewIndex(const Graph& view) : view_(view), uses_(view) {
    for (ValueId id = 0; id < std::ssize(view.values); ++id) {
      if (uses_.producer(id) != kNone) computed_[view.values[id].name] = id;
    }
  }

  ValueId named(const std::string& name) const {
    const auto found = computed_.find(name);
    return found == computed_.end() ? kNone : found->second;
  }

  /// The output of the layer or sum behind a named value: before its fused clamp, change of layout and rounding.
  Place before_activation(const std::string& name) const {
    const Format& onnx = onnx_format::format();
    for (ValueId id = named(name); id != kNone && uses_.producer(id) != kNone;) {
      const Node& node = view_.nodes[uses_.producer(id)];
      const Traits traits = onnx.traits(view_, node);
      if (traits.adds) return {id};
      if (traits.kind == OpKind::Layer) return {id, traits.window.channels_last};
      if (traits.kind != OpKind::Move && traits.kind != OpKind::Clamp && !onnx.is_quantized(view_, node)) break;
      id = node.input(0);
    }
    return {};
  }

 private:
  const Graph& view_;
  Uses uses_;
  std::unordered_map<std::string_view, ValueId> computed_;
};

class Tapper {
 public:
  Tapper(const Graph& graph, const std::vector<Traits>& traits, const LayerTaps& views)
      : graph_(graph), traits_(traits), uses_(graph), exact_(views.exact), rounded_(views.rounded) {}

  std::optional<LayerTap> tap(NodeId id) const {
    const Place exact = exact_.before_activation(output_name(id));
    LayerTap tap{.bias = graph_.nodes[id].inputs[traits_[id].bias_slot],
                 .channels = static_cast<size_t>(traits_[id].output_channels),
                 .channels_last = exact.channels_last,
                 .exact = exact.value,
                 .rounded = rounded_.before_activation(output_name(id)).value,
                 .gate = exact.value,
                 .clamp = clamp_after(id)};
    if (tap.exact == kNone || tap.rounded == kNone) return std::nullopt;
    if (tap.clamp == Range::unbounded()) look_through_sum(id, tap);
    return tap;
  }

 private:
  const std::string& output_name(NodeId id) const { return graph_.values[graph_.nodes[id].outputs[0]].name; }
  NodeId next(NodeId id) const { return uses_.only_reader(graph_.nodes[id].outputs[0]); }

  Range clamp_after(NodeId id) const {
    const NodeId reader = next(id);
    const bool clamps = reader != kNone && traits_[reader].kind == OpKind::Clamp;
    return clamps ? traits_[id].clamp.intersection(traits_[reader].clamp) : traits_[id].clamp;
  }

  /// The layer is then tapped at its named output, which is laid out as the sum is.
  void look_through_sum(NodeId id, LayerTap& tap) const {
    const NodeId sum = next(id);
    if (sum == kNone || !traits_[sum].adds || clamp_after(sum) == Range::unbounded()) return;
    const ValueId gate = exact_.before_activation(output_name(sum)).value;
    if (gate == kNone) return;
    tap.channels_last = traits_[id].window.channels_last;
    tap.exact = exact_.named(output_name(id));
    tap.rounded = rounded_.named(output_name(id));
    tap.gate = gate;
    tap.clamp = clamp_after(sum);
  }

  const Graph& graph_;
  const std::vector<Traits>& traits_;
  Uses uses_;
  ViewIndex exact_;
  ViewIndex rounded_;
};

bool has_channel_bias(const Graph& graph, const Node& node, const Traits& traits) {
  if (traits.kind != OpKind::Layer || traits.bias_slot < 0 || traits.output_channels == 0) return false;
  const Tensor* bias = graph.constant(node.input(traits.bias_slot));
  return bias != nullptr && bias->dtype() == DType::Float32 && bias->size() == traits.output_channels;
}

}  // namespace

LayerTaps tap_layers(const Graph& rounded, const Graph& exact, const Plan& plan, const Format& format) {
  std::vector<Traits> traits;
  std::vector<NodeId> layers;
  for (NodeId id = 0; id < rounded.node_count(); ++id) {
    const Node& node = rounded.nodes[id];
    traits.push_back(format.traits(rounded, node));
    if (node.body == kMainBody && plan.decisions[id].quantized() && has_channel_bias(rounded, node, traits[id])) {
      layers.push_back(id);
    }
  }
  if (layers.empty()) return {};

  LayerTaps taps{.exact = format.to_onnx(exact), .rounded = simulated(rounded, plan, format, traits)};
  const Tapper tapper(rounded, traits, taps);
  for (const NodeId id : layers) {
    if (const std::optional<LayerTap> tap = tapper.tap(id)) taps.layers.push_back(*tap);
  }
  return taps;
}

}  // namespace bitwright
