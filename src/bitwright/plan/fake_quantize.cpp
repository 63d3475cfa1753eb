#include "bitwright/plan/fake_quantize.h"

#include <ranges>
#include <set>

#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/edit.h"

namespace bitwright {
namespace {

class FakeQuantizer {
 public:
  FakeQuantizer(Graph& graph, const Format& format, bool after_moves)
      : before_(graph), graph_(graph), format_(format), after_moves_(after_moves), uses_(graph), builder_(graph) {}

  void run() {
    for (const Body& body : before_.bodies) inputs_.insert(body.inputs.begin(), body.inputs.end());
    for (ValueId id = 0; id < std::ssize(before_.values); ++id) {
      if (before_.values[id].encoding) make_real(id);
    }
    for (NodeId id = 0; id < before_.node_count(); ++id) redirect(graph_.nodes[id]);
    for (Body& body : graph_.bodies) {
      for (ValueId& output : body.outputs) output = rounded(output);
    }
  }

 private:
  void make_real(ValueId id) {
    Value& value = graph_.values[id];
    if (value.data) value.set_data(dequantize(value.data, value.encoding.value()));
    value.dtype = DType::Float32;
    value.encoding.reset();
    value.range.reset();
    if (value.data || !uses_.used(id)) return;
    // What has no producer and is no input is a state that its reader also writes.
    const NodeId producer = uses_.producer(id);
    if (before_.values[id].encoding.value().scale.empty()) {
      // Its scale is chosen at run time, so there is no grid to round to.
      rounded_[id] = before_.nodes.at(producer).inputs[0];
      return;
    }
    if (producer == kNone ? inputs_.contains(id) : !stays_on_grid(before_.nodes[producer], id)) round(id, producer);
  }

  bool stays_on_grid(const Node& node, ValueId output) const {
    if (after_moves_ || is_conversion(node)) return false;
    const Traits traits = format_.traits(before_, node);
    if (traits.kind != OpKind::Move || traits.clamp != Range::unbounded()) return false;
    const Encoding& grid = before_.values[output].encoding.value();
    for (const int i : traits.all(node, Role::Data)) {
      const std::optional<Encoding>& own = before_.values[node.inputs[i]].encoding;
      if (!own || !own->same_meaning(grid)) return false;
    }
    return std::ranges::none_of(uses_.readers(output),
                                [&](const Use& use) { return is_dequantize(before_.nodes[use.node]); });
  }

  bool is_dequantize(const Node& node) const {
    return is_conversion(node) && !before_.values[node.outputs[0]].encoding;
  }

  void round(ValueId id, NodeId producer) {
    builder_.enter(graph_.values[id].body);
    const ValueId codes = codes_[id] = builder_.add_like(id, "_FQ_Quantize");
    graph_.values[codes].dtype = before_.values[id].dtype;
    graph_.values[codes].encoding = before_.values[id].encoding;

    // An output keeps its name, so there it is the unrounded value that is new.
    const bool keeps_name = producer != kNone && uses_.returned(id);
    if (producer != kNone && is_conversion(before_.nodes[producer])) {
      graph_.nodes[producer].outputs[0] = codes;
    } else {
      const ValueId raw = keeps_name ? builder_.add_like(id, "_raw") : id;
      if (keeps_name) std::ranges::replace(graph_.nodes[producer].outputs, id, raw);
      builder_.add(conversion(raw, codes));
    }
    rounded_[id] = keeps_name ? id : builder_.add_like(id, "_FQ_Dequantize");
    builder_.add(conversion(codes, rounded_[id]));
  }

  ValueId rounded(ValueId id) const {
    const auto found = rounded_.find(id);
    return found == rounded_.end() ? id : found->second;
  }

  void redirect(Node& node) {
    const bool widens = is_conversion(node) && graph_.values[node.outputs[0]].dtype == DType::Float32;
    if (const Tensor* data = widens ? graph_.constant(node.inputs[0]) : nullptr) {
      graph_.values[node.outputs[0]].set_data(data->cast(DType::Float32));
      node.remove();
    } else if (widens && codes_.contains(node.inputs[0])) {
      node.inputs[0] = codes_[node.inputs[0]];
    } else {
      for (ValueId& input : node.inputs) input = rounded(input);
      narrow_weights(node);
    }
  }

  /// A layer that computes in 16 bits needs its weights in that type.
  void narrow_weights(Node& node) {
    const auto output = std::ranges::find_if(node.outputs, [](ValueId id) { return id != kNone; });
    const DType type = output != node.outputs.end() ? graph_.values[*output].dtype : DType::Float32;
    if (!is_half(type)) return;
    for (ValueId& id : node.inputs | std::views::drop(1)) {
      if (id == kNone || id >= std::ssize(before_.values)) continue;
      if (!before_.values[id].data || !before_.values[id].encoding) continue;
      const auto [entry, is_new] = narrowed_.try_emplace({id, type});
      if (is_new) {
        const Value weights = graph_.values[id];
        builder_.enter(weights.body);
        entry->second = builder_.constant(weights.name + "_FQ", cast_floats(weights.data, type));
      }
      id = entry->second;
    }
  }

  const Graph before_;
  Graph& graph_;
  const Format& format_;
  bool after_moves_;
  Uses uses_;
  Builder builder_;
  std::set<ValueId> inputs_;
  std::map<ValueId, ValueId> codes_;
  std::map<ValueId, ValueId> rounded_;
  std::map<std::pair<ValueId, DType>, ValueId> narrowed_;
};

}  // namespace

Graph fake_quantized(Graph typed, const Format& format, bool after_moves) {
  require_editable(typed, format);
  FakeQuantizer(typed, format, after_moves).run();
  return tidy(std::move(typed));
}

}  // namespace bitwright
