#include "bitwright/plan/forms.h"

#include "bitwright/plan/unreached.h"

namespace bitwright {
namespace {

bool reads_a_sequence(const Graph& graph, const Node& node, const Traits& traits) {
  constexpr int64_t kLeastRows = 4;
  const Value& input = graph.values[node.inputs[traits.find(Role::Data)]];
  Shape sizes = sizes_of(input.shape.value_or(Dims{}));
  // A layer that flattens its input reads an image.
  if (sizes.size() < 2 || (sizes.back() >= 0 && sizes.back() != traits.input_channels)) return false;
  sizes.pop_back();
  // A decoder's step is a sequence of one token.
  if (sizes.size() == 2) return true;
  sizes[0] = std::max<int64_t>(sizes[0], 1);
  return std::ranges::min(sizes) < 0 || element_count(sizes) >= kLeastRows;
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
  double vector_weights = 0;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    Traits traits = format.traits(graph, node);
    if (traits.kind != OpKind::Layer) continue;
    const auto weights = static_cast<double>(graph.values[node.inputs[traits.find(Role::Weight)]].data.size());
    double& dense_weights = traits.dense() && reads_a_sequence(graph, node, traits) ? sequence_weights : vector_weights;
    (traits.dense() ? dense_weights : convolution_weights) += weights;
    layers.emplace_back(id, std::move(traits));
  }
  const bool convolutions_are_few = convolution_weights < sequence_weights / 10;

  for (const auto& [id, traits] : layers) {
    const OpRule* rule = target.rule(graph.nodes[id]);
    if (!choices.nodes[id].quantized() || is_named(choices, id) || rule == nullptr || rule->float_output) continue;
    const bool reads_a_vector = traits.dense() && !reads_a_sequence(graph, graph.nodes[id], traits);
    if (reads_a_vector && vector_weights >= sequence_weights) continue;
    const Precision& precision = target.precision(choices.nodes[id].precision);
    const Precision* form = form_of(target, precision, traits.dense());
    if (!precision.activations || form == nullptr || !(traits.dense() || convolutions_are_few)) continue;
    choices.nodes[id] = {form->name, "its integer kernel would round what a transformer adds and normalises"};
  }
}

void serve_unreached(Choices& choices, const Choices& wanted, const Graph& graph, const Format& format,
                     const Target& target, const Stats& stats) {
  const bool stores_weights = target.has_precision("w8");
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (choices.nodes[id].quantized() || !wanted.nodes[id].quantized()) continue;
    const Traits traits = format.traits(graph, graph.nodes[id]);
    if (traits.weighted() && stores_weights && is_further_signature(graph, graph.nodes[id].body)) {
      choices.nodes[id].precision = "w8";
    }
    if (!traits.dense() || choices.full_placement) continue;
    const auto seen = stats.values.find(graph.values[graph.nodes[id].inputs[traits.find(Role::Data)]].name);
    const Precision* form = form_of(target, target.precision(wanted.nodes[id].precision), true);
    if (form != nullptr && seen != stats.values.end() && seen->second.count == 0)
      choices.nodes[id].precision = form->name;
  }
}

}  // namespace bitwright
