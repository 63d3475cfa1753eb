#include "bitwright/algorithms/student_view.h"

#include <set>

#include "bitwright/formats/onnx/opset.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/shared_matrices.h"
#include "bitwright/train/ops.h"

namespace bitwright {
namespace {

using training::Term;

bool is_grid(const Encoding& encoding) { return is_integer(encoding.scheme.type) && !encoding.scale.empty(); }

std::vector<Opening> layer_openings(const Candidate& candidate, const Format& format) {
  const auto& [graph, plan, exact] = candidate;
  std::set<NodeId> tied;
  for (const auto& set : shared_matrices(graph, format, plan)) {
    for (const MatrixUse& use : set) tied.insert(use.node);
  }
  const Uses uses(graph);
  const auto is_own = [&](ValueId id) {
    return graph.constant(id) != nullptr && graph.values[id].dtype == DType::Float32 && uses.readers(id).size() == 1 &&
           !uses.returned(id);
  };
  std::vector<Opening> openings;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.nodes[id];
    const Traits traits = format.traits(graph, node);
    if (traits.kind != OpKind::Layer || node.body != kMainBody || traits.weight_order.empty()) continue;
    const int slot = traits.find(Role::Weight);
    const QuantizerId quantizer = plan.id_at(Port::input(id, slot));
    if (quantizer == kNone || !is_grid(plan.quantizers[quantizer].encoding)) continue;
    if (is_own(node.inputs[slot]) && !tied.contains(id)) {
      openings.push_back({Opening::Kind::Weight, quantizer, id, node.inputs[slot]});
    }
    const ValueId bias = node.input(traits.bias_slot);
    if (is_own(bias) && graph.values[bias].data.size() == traits.output_channels) {
      openings.push_back({Opening::Kind::Bias, quantizer, id, bias});
    }
  }
  return openings;
}

std::set<QuantizerId> fixed_scales(const Graph& graph, const Plan& plan) {
  std::set<QuantizerId> fixed;
  for (QuantizerId id = 0; id < std::ssize(plan.quantizers); ++id) {
    const Quantizer& quantizer = plan.quantizers[id];
    if (!std::holds_alternative<Observed>(quantizer.source) || quantizer.encoding.scheme.power_of_two) fixed.insert(id);
    if (const auto* same = std::get_if<SameAs>(&quantizer.source)) fixed.insert(same->other);
  }
  for (const auto& [port, id] : plan.at) {
    const bool on_node = port.side == Port::Side::Input || port.side == Port::Side::Output;
    const bool free = on_node ? graph.nodes[port.owner].body == kMainBody
                              : port.side == Port::Side::BodyOutput && port.owner == kMainBody;
    const bool on_constant =
        port.side == Port::Side::Input && graph.constant(graph.nodes[port.owner].inputs[port.index]);
    if (!free || on_constant) fixed.insert(id);
  }
  return fixed;
}

/// Formats have no op for fake quantization, so each place gets a product with an input that stands for its quantizer.
/// That survives the way to ONNX.
class Marker {
 public:
  Marker(Graph& graph, const Plan& plan, const Format& format)
      : graph_(graph), plan_(plan), format_(format), builder_(graph) {}

  /// Returns the name of each quantizer's input.
  std::map<QuantizerId, std::string> mark_all() {
    const std::vector<ValueId> feeds = graph_.main().inputs;
    const NodeId count = graph_.node_count();
    for (int i = 0; i < std::ssize(feeds); ++i) hold(feeds[i], grid_at(Port::body_input(kMainBody, i)));
    for (NodeId id = 0; id < count; ++id) mark(id);
    std::vector<ValueId> outputs = graph_.main().outputs;
    for (int i = 0; i < std::ssize(outputs); ++i) {
      graph_.main().outputs[i] = read(outputs[i], grid_at(Port::body_output(kMainBody, i)));
    }
    std::map<QuantizerId, std::string> names;
    for (const auto& [quantizer, input] : inputs_) names[quantizer] = graph_.values[input].name;
    return names;
  }

 private:
  struct Held {
    ValueId value;
    QuantizerId quantizer;
  };

  QuantizerId grid_at(Port port) const {
    const Encoding* encoding = plan_.encoding_at(port);
    return encoding != nullptr && is_grid(*encoding) ? plan_.id_at(port) : kNone;
  }

  void mark(NodeId id) {
    Node node = graph_.nodes[id];
    const Traits traits = format_.traits(graph_, node);
    const bool rounds = node.body == kMainBody && traits.kind != OpKind::Recurrent;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == kNone) continue;
      const QuantizerId quantizer = grid_at(Port::input(id, i));
      const bool is_data = traits.roles[i] == Role::Data;
      if (const Tensor* data = graph_.constant(node.inputs[i]); data == nullptr) {
        node.inputs[i] = read(node.inputs[i], rounds && is_data ? quantizer : kNone);
      } else if (quantizer != kNone && traits.kind != OpKind::Layer && traits.roles[i] != Role::Bias) {
        const Tensor rounded = fake_quantize(*data, plan_.quantizers[quantizer].encoding);
        node.inputs[i] = builder_.constant(graph_.values[node.inputs[i]].name, rounded);
      }
    }
    graph_.nodes[id] = node;
    for (int i = 0; rounds && i < std::ssize(node.outputs); ++i) {
      const QuantizerId quantizer = grid_at(Port::output(id, i));
      const auto on_it = [&](int slot) { return grid_at(Port::input(id, slot)) == quantizer; };
      if (traits.kind == OpKind::Move && std::ranges::all_of(traits.all(node, Role::Data), on_it)) {
        held_[node.outputs[i]] = {node.outputs[i], quantizer};
      } else if (hold(node.outputs[i], quantizer)) {
        builder_.swap_names(node.outputs[i], held_[node.outputs[i]].value);
      }
    }
  }

  bool hold(ValueId value, QuantizerId quantizer) {
    if (quantizer != kNone) held_[value] = {product(value, quantizer), quantizer};
    return quantizer != kNone;
  }

  ValueId read(ValueId value, QuantizerId quantizer) {
    const Held own = held_.contains(value) ? held_[value] : Held{value, kNone};
    if (quantizer == kNone || quantizer == own.quantizer) return own.value;
    const auto [known, is_new] = converted_.try_emplace({value, quantizer});
    if (is_new) known->second = product(own.value, quantizer);
    return known->second;
  }

  ValueId product(ValueId value, QuantizerId quantizer) {
    if (!inputs_.contains(quantizer)) inputs_[quantizer] = builder_.input("scale", DType::Float32, Dims{});
    const ValueId result = builder_.add_like(value, "_unrounded");
    builder_.add(Node{.op = format_.product_op, .inputs = {value, inputs_[quantizer]}, .outputs = {result}});
    return result;
  }

  Graph& graph_;
  const Plan& plan_;
  const Format& format_;
  Builder builder_;
  std::map<QuantizerId, ValueId> inputs_;
  std::map<ValueId, Held> held_;
  std::map<std::pair<ValueId, QuantizerId>, ValueId> converted_;
};

/// Turns the marks into fake quantization. Each draws from a seed of its own.
void spell_marks(Graph& view, const std::map<ValueId, const Encoding*>& marks, Term seed, Builder& builder) {
  const NodeId count = view.node_count();
  for (NodeId id = 0; id < count; ++id) {
    const Node node = view.nodes[id];
    const auto mark = marks.find(node.input(1));
    if (mark == marks.end()) continue;
    const Term x{&builder, node.inputs[0]};
    const Scheme& scheme = mark->second->scheme;
    const Range codes{static_cast<float>(scheme.lowest()), static_cast<float>(scheme.highest())};
    training::fake_quantize(x, {&builder, node.inputs[1]}, x.scalar(static_cast<float>(mark->second->zero_point.at(0))),
                            {codes}, seed ? seed * x.constant(Tensor::scalar<int64_t>(2 * int64_t{id} + 1)) : seed);
    view.nodes.back().outputs = node.outputs;
    view.nodes[id].remove();
  }
}

}  // namespace

StudentView student_view(const Candidate& candidate, const Format& format, bool drops) {
  const Plan& plan = candidate.plan;
  Graph graph = candidate.graph;
  const size_t feeds = graph.feeds().size();
  const std::map<QuantizerId, std::string> scale_names = Marker(graph, plan, format).mark_all();
  std::vector<std::pair<Opening, std::string>> named;
  for (const Opening& opening : layer_openings(candidate, format)) {
    graph.values[opening.value].data = {};
    std::erase(graph.main().inputs, opening.value);
    graph.main().inputs.push_back(opening.value);
    named.emplace_back(opening, graph.values[opening.value].name);
  }

  StudentView view{onnx_format::raise_opset(format.to_onnx(sorted(std::move(graph))), training::kOpset)};
  std::map<std::string, ValueId> inputs;
  for (const ValueId id : view.graph.main().inputs) inputs[view.graph.values[id].name] = id;
  view.graph.main().inputs = view.graph.feeds();
  view.graph.main().inputs.resize(feeds);
  const std::set<QuantizerId> fixed = fixed_scales(candidate.graph, plan);
  std::map<ValueId, const Encoding*> marks;
  for (const auto& [id, name] : scale_names) {
    const Encoding* encoding = marks[inputs.at(name)] = &plan.quantizers[id].encoding;
    if (fixed.contains(id)) {
      view.graph.values[inputs[name]].set_data(Tensor::scalar(encoding->scale.at(0)));
    } else {
      named.emplace_back(Opening{Opening::Kind::Scale, id}, name);
    }
  }
  for (const auto& [opening, name] : named) {
    view.openings.push_back(opening);
    view.inputs.push_back(inputs.at(name));
    view.graph.main().inputs.push_back(inputs[name]);
  }
  Builder builder(view.graph);
  spell_marks(view.graph, marks, {&builder, drops ? builder.input("seed", DType::Int64, Dims{}) : kNone}, builder);
  view.graph = sorted(std::move(view.graph));
  return view;
}

}  // namespace bitwright
