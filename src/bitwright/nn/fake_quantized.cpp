#include "bitwright/nn/fake_quantized.h"

#include <algorithm>
#include <numeric>

#include "bitwright/formats/onnx/format.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/train/ops.h"

namespace bitwright::nn {
namespace {

using training::op;

Range codes_of(const Scheme& scheme) {
  return {static_cast<float>(scheme.lowest()), static_cast<float>(scheme.highest())};
}

/// The largest magnitude of each channel takes the highest code.
Term weight_scale(Term weight, const WeightSite& site, Term logarithm) {
  Shape axes(site.rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, site.axis);
  const auto reduced = [&](const char* name) {
    return op(name, {weight, weight.integers(axes)}, {{"keepdims", int64_t{0}}});
  };
  const Term largest = op("Max", {reduced("ReduceMax"), -reduced("ReduceMin"), weight.scalar(kLeastWeight)});
  return with_learned_factor(largest / codes_of(site.scheme).max, logarithm);
}

class Rewriter {
 public:
  Rewriter(Traced& traced, const Sites& sites, const Module& owner, std::optional<RangeRule> rule)
      : traced_(traced), graph_(traced.graph), sites_(sites), owner_(owner), rule_(rule), uses_(graph_) {
    std::multimap<std::string, NodeId> named;
    for (NodeId id = 0; id < graph_.node_count(); ++id) named.emplace(site_name(graph_.nodes[id]), id);
    const auto for_each_named = [&](const std::string& name, const auto& visit) {
      for (auto [entry, end] = named.equal_range(name); entry != end; ++entry) visit(entry->second);
    };
    for (const WeightSite& site : sites.weights) for_each_named(site.node, [&](NodeId id) { weights_[id] = &site; });
    for (const ActivationSite& site : sites.activations) {
      if (site.side == Port::Side::BodyInput) {
        written_[own_inputs().at(site.index)] = site.grid;
        continue;
      }
      for_each_named(site.node, [&](NodeId id) {
        if (site.side == Port::Side::Input) read_[Port::input(id, site.index)] = site.grid;
        if (site.side == Port::Side::Output) written_[earliest(graph_.nodes[id].outputs.at(site.index))] = site.grid;
      });
    }
  }

  void run() {
    const NodeId count = graph_.node_count();
    for (const ValueId id : own_inputs()) quantize_written(id);
    for (NodeId id = 0; id < count; ++id) {
      for (int i = 0; i < std::ssize(graph_.nodes[id].inputs); ++i) {
        Term x = latest(graph_.nodes[id].inputs[i]);
        if (const auto site = read_.find(Port::input(id, i)); site != read_.end()) x = quantized_once(x, site->second);
        graph_.nodes[id].inputs[i] = x.id;
      }
      if (weights_.contains(id)) quantize_weight(id, *weights_.at(id));
      for (const ValueId output : std::vector(graph_.nodes[id].outputs)) {
        if (const auto own = corrections_.find(output); own != corrections_.end()) {
          replaced_[output] = latest(output) + own->second;
        }
        quantize_written(output);
      }
    }
    for (Body& body : graph_.bodies) {
      for (ValueId& output : body.outputs) output = latest(output).id;
    }
    for (const auto& [id, state] : states_) {
      if (!state.observed) continue;
      traced_.updated.push_back(owner_.parameter(range_name(sites_.grids.at(id))));
      graph_.main().outputs.push_back(state.range.id);
    }
  }

 private:
  struct State {
    Term observed;  ///< Over the sites so far. Later ones may depend on earlier ones, which cannot wait for them.
    Term range;
    ScaleAndZero numbers;
  };

  std::vector<ValueId> own_inputs() const {
    std::vector<ValueId> inputs = graph_.feeds();
    std::erase(inputs, traced_.seed);
    for (const Traced::Read& read : traced_.reads) std::erase(inputs, read.value);
    return inputs;
  }

  /// Ahead of a change of layout, rounding can fuse with a clamp, and leaves the next change free to cancel it.
  ValueId earliest(ValueId id) const {
    for (NodeId node = uses_.producer(id); node != kNone && graph_.nodes[node].is("Transpose");) {
      if (uses_.only_reader(graph_.nodes[node].inputs[0]) != node) break;
      if (uses_.producer(graph_.nodes[node].inputs[0]) == kNone) break;
      id = graph_.nodes[node].inputs[0];
      node = uses_.producer(id);
    }
    return id;
  }

  Term latest(ValueId id) { return replaced_.contains(id) ? replaced_.at(id) : Term{&builder_, id}; }

  /// An omitted operand if the owner has no such part.
  Term read(const std::string& name) {
    const ParameterPtr parameter = owner_.parameter(name);
    if (!parameter) return {};
    const auto known = std::ranges::find(traced_.reads, parameter, &Traced::Read::parameter);
    if (known != traced_.reads.end()) return {&builder_, known->value};
    traced_.reads.push_back({parameter, builder_.input(name, DType::Float32, to_dims(parameter->shape()))});
    return {&builder_, traced_.reads.back().value};
  }

  Term quantized(Term x, QuantizerId id, Range clamp) {
    const ActivationGrid& grid = sites_.grids.at(id);
    State& state = states_[id];
    if (grid.fixed) {
      state.numbers = {x.scalar(grid.fixed->scale[0]), x.scalar(static_cast<float>(grid.fixed->zero_point[0]))};
    } else if (rule_) {
      const Term own = observed_range(x, clamp, grid.scheme, rule_->tracking);
      state.observed = state.observed ? hull(state.observed, own) : own;
      state.range = tracked_range(read(range_name(grid)), state.observed, rule_->tracking, rule_->momentum);
      state.numbers = scale_and_zero(grid, state.range, read(step_name(grid)));
    } else if (!state.numbers.scale) {
      state.numbers = scale_and_zero(grid, read(range_name(grid)), read(step_name(grid)));
    }
    return training::fake_quantize(x, state.numbers.scale, state.numbers.zero,
                                   {.codes = codes_of(grid.scheme), .clamp = clamp});
  }

  Term quantized_once(Term x, QuantizerId grid) {
    Term& known = converted_[{x.id, grid}];
    if (!known) known = quantized(x, grid, Range::unbounded());
    return known;
  }

  /// A clamp that writes the value is left unread, as the rounding does its work.
  void quantize_written(ValueId id) {
    const auto site = written_.find(id);
    if (site == written_.end()) return;
    Term x = latest(id);
    Range clamp = Range::unbounded();
    if (const NodeId producer = uses_.producer(id); producer != kNone) {
      const Traits traits = onnx_format::format().traits(graph_, graph_.nodes[producer]);
      if (traits.kind == OpKind::Clamp && !traits.clamp.empty()) {
        x.id = graph_.nodes[producer].inputs[0];
        clamp = traits.clamp;
      }
    }
    replaced_[id] = quantized(x, site->second, clamp);
  }

  /// A batch norm after the layer scales whole channels, so folding it in later leaves the codes as they are.
  void quantize_weight(NodeId id, const WeightSite& site) {
    const Term weight{&builder_, graph_.nodes[id].inputs.at(site.index)};
    auto& [scale, rounded] = rounded_weights_[{weight.id, &site}];
    if (!scale) {
      scale = weight_scale(weight, site, read(step_name(site)));
      const Term zero = weight.constant(Tensor::zeros(DType::Float32, site.axis < 0 ? Shape{} : Shape{site.channels}));
      rounded = training::fake_quantize(weight, scale, zero, {codes_of(site.scheme), site.axis});
    }
    graph_.nodes[id].inputs[site.index] = rounded.id;
    if (!rule_ && states_.contains(site.input_grid)) round_bias(id, site, scale);
  }

  /// The file holds the bias after folding, in steps of the input's scale times the folded weight's. Both come from
  /// passing the layer's bias, and that plus one, through the nodes that fold.
  void round_bias(NodeId id, const WeightSite& site, Term weight_scale) {
    constexpr float kLeastStep = 1e-30F;
    Shape channels(site.rank, 1);
    channels[1] = -1;
    const Term scale = reshape(weight_scale, channels);
    const Term own{&builder_, graph_.nodes[id].input(2)};
    Term bias = own ? reshape(own, channels) : scale * 0;
    Term beside = bias + 1;
    ValueId end = graph_.nodes[id].outputs[0];
    for (int i = 0; i < site.folded; ++i) {
      if (uses_.only_reader(end) == kNone) return;
      const Node next = graph_.nodes[uses_.only_reader(end)];
      if (!next.domain.empty()) return;  // A batch norm that was left in training mode.
      for (Term* x : {&bias, &beside}) {
        Terms inputs;
        for (const ValueId input : next.inputs) inputs.push_back(input == end ? *x : Term{&builder_, input});
        *x = op(next.op, inputs, next.attributes);
      }
      end = next.outputs[0];
    }
    const Term product = states_.at(site.input_grid).numbers.scale * scale * op("Abs", {beside - bias});
    const Term step = op("Max", {product, scale.scalar(kLeastStep)});
    corrections_[end] = training::detach(op("Round", {bias / step}) * step - bias);
  }

  Traced& traced_;
  Graph& graph_;
  const Sites& sites_;
  const Module& owner_;
  std::optional<RangeRule> rule_;
  Uses uses_;
  Builder builder_{graph_};
  std::map<ValueId, QuantizerId> written_;
  std::map<Port, QuantizerId> read_;
  std::map<NodeId, const WeightSite*> weights_;
  std::map<QuantizerId, State> states_;
  std::map<ValueId, Term> replaced_;
  std::map<ValueId, Term> corrections_;
  std::map<std::pair<ValueId, QuantizerId>, Term> converted_;
  std::map<std::pair<ValueId, const WeightSite*>, std::pair<Term, Term>> rounded_weights_;
};

}  // namespace

Traced fake_quantized(Traced traced, const Sites& sites, const Module& owner, std::optional<RangeRule> rule) {
  require_same_nodes(sites, traced.graph);
  Rewriter(traced, sites, owner, rule).run();
  traced.graph = sorted(std::move(traced.graph));
  return traced;
}

}  // namespace bitwright::nn
