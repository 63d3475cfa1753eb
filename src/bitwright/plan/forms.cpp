#include "bitwright/plan/forms.h"

namespace bitwright {
namespace {

bool reads_a_sequence(const Graph& graph, const Node& node, const Traits& traits) {
  constexpr int64_t kLeastRows = 4;
  const Value& input = graph.values[node.inputs[traits.find(Role::Data)]];
  const std::optional<Shape> shape = input.static_shape();
  return shape ? element_count(*shape) >= kLeastRows * traits.input_channels : input.rank() > 2;
}

/// The first of a precision's forms that is dynamic, or else that has float inputs.
const Precision* form_of(const Target& target, const Precision& precision, bool dynamic) {
  for (const std::string& name : precision.forms) {
    const Precision& form = target.precision(name);
    if (!form.activations && form.dynamic == dynamic) return &form;
  }
  return nullptr;
}

}  // namespace

void prefer_float_outputs(Choices& choices, const Graph& graph, const Format& format, const Target& target) {
  if (choices.full_placement) return;
  std::vector<std::pair<NodeId, Traits>> layers;
  double sequence_weights = 0;
  double convolution_weights = 0;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    Traits traits = format.traits(graph, node);
    if (traits.kind != OpKind::Layer || (traits.dense() && !reads_a_sequence(graph, node, traits))) continue;
    const auto weights = static_cast<double>(graph.values[node.inputs[traits.find(Role::Weight)]].data.size());
    (traits.dense() ? sequence_weights : convolution_weights) += weights;
    layers.emplace_back(id, std::move(traits));
  }
  const bool convolutions_are_few = convolution_weights < sequence_weights / 10;

  for (const auto& [id, traits] : layers) {
    const OpRule* rule = target.rule(graph.nodes[id]);
    if (!choices.nodes[id].quantized() || is_named(choices, id) || rule == nullptr || rule->float_output) continue;
    const Precision& precision = target.precision(choices.nodes[id].precision);
    const Precision* form = form_of(target, precision, traits.dense());
    if (!precision.activations || form == nullptr || !(traits.dense() || convolutions_are_few)) continue;
    choices.nodes[id] = {form->name, "its integer kernel would round what a transformer adds and normalises"};
  }
}

void serve_unreached(Choices& choices, const Choices& wanted, const Graph& graph, const Format& format,
                     const Target& target, const Stats& stats) {
  for (NodeId id = 0; id < graph.node_count() && !choices.full_placement; ++id) {
    if (choices.nodes[id].quantized() || !wanted.nodes[id].quantized()) continue;
    const Traits traits = format.traits(graph, graph.nodes[id]);
    if (!traits.dense()) continue;
    const auto seen = stats.values.find(graph.values[graph.nodes[id].inputs[traits.find(Role::Data)]].name);
    const Precision* form = form_of(target, target.precision(wanted.nodes[id].precision), true);
    if (form != nullptr && seen != stats.values.end() && seen->second.count == 0)
      choices.nodes[id].precision = form->name;
  }
}

}  // namespace bitwright
