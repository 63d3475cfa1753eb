#include "bitwright/api/narrow_activations.h"

#include <algorithm>

#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

class Clamper {
 public:
  Clamper(Graph& graph, const Format& format, const Target& target, const std::vector<Encoding>& narrow)
      : graph_(graph), format_(format), target_(target), narrow_(narrow), uses_(graph), builder_(graph) {}

  void run() {
    const NodeId count = graph_.node_count();
    for (NodeId id = 0; id < count; ++id) {
      for (size_t i = 0; i < graph_.nodes[id].outputs.size(); ++i) clamp_output(id, i);
    }
    for (ValueId& input : graph_.main().inputs) {
      const std::optional<Range> limits = limits_of(input);
      if (!limits) continue;
      const ValueId clamped = std::exchange(input, builder_.add_like(input, "_clamped"));
      builder_.swap_names(input, clamped);
      add_clamp(builder_, target_, input, clamped, *limits);
    }
  }

 private:
  bool is_held_as(ValueId id, const Encoding& encoding) const {
    return id != kNone && graph_.values[id].encoding && graph_.values[id].encoding->same_meaning(encoding);
  }

  std::optional<Range> limits_of(ValueId id) const {
    const auto found = std::ranges::find_if(narrow_, [&](const Encoding& own) { return is_held_as(id, widened(own)); });
    return found != narrow_.end() ? std::optional(found->range()) : std::nullopt;
  }

  void clamp_output(NodeId id, size_t index) {
    const Node node = graph_.nodes[id];
    const ValueId output = node.outputs[index];
    const std::optional<Range> limits = limits_of(output);
    if (!limits) return;
    const Encoding encoding = graph_.values[output].encoding.value();
    const Traits traits = format_.traits(graph_, node);
    const auto is_clamped = [&](int i) { return is_held_as(node.inputs[i], encoding); };
    if (traits.kind == OpKind::Move && std::ranges::all_of(traits.all(node, Role::Data), is_clamped)) return;

    // The kernel before a clamp absorbs it only if saturation does the same, so this one takes the clamp's place.
    const ValueId input = node.input(0);
    if (format_.is_onnx() && traits.kind == OpKind::Clamp && !graph_.values[input].encoding &&
        uses_.only_reader(input) == id && uses_.producer(input) != kNone) {
      graph_.values[input].dtype = encoding.scheme.type;
      graph_.values[input].encoding = encoding;
      graph_.nodes[id].remove();
      return add_clamp(builder_, target_, input, output, limits->intersection(traits.clamp));
    }
    const ValueId raw = builder_.add_like(output, "_unclamped");
    graph_.nodes[id].outputs[index] = raw;
    add_clamp(builder_, target_, raw, output, *limits);
  }

  Graph& graph_;
  const Format& format_;
  const Target& target_;
  const std::vector<Encoding>& narrow_;
  Uses uses_;
  Builder builder_;
};

}  // namespace

void add_clamp(Builder& builder, const Target& target, ValueId from, ValueId to, Range limits) {
  const auto limit = [&](float number) { return builder.constant("limit", Tensor::scalar(number)); };
  const bool is_onnx = target.format == "onnx";
  // Qualcomm's NPU drops a Clip whose input and output are held alike.
  if (is_onnx && !target.integer_only) {
    builder.add(Node{"Clip", {from, limit(limits.min), limit(limits.max)}, {to}});
    return;
  }
  const std::optional<Encoding> encoding = builder.graph().values[to].encoding;
  const auto code = [&](float number) {
    if (!encoding) return limit(number);
    const ValueId id = builder.constant("limit", quantize(Tensor::scalar(number), *encoding));
    builder.graph().values[id].encoding = encoding;
    return id;
  };
  if (!encoding || limits.min > encoding->range().min) {
    const ValueId raised = builder.add_like(from, "_raised");
    builder.add(Node{is_onnx ? "Max" : "MAXIMUM", {std::exchange(from, raised), code(limits.min)}, {raised}});
  }
  builder.add(Node{is_onnx ? "Min" : "MINIMUM", {from, code(limits.max)}, {to}});
}

Encoding widened(Encoding narrow) {
  const int64_t lowest = narrow.scheme.lowest();
  narrow.scheme.bits = bits_of(narrow.scheme.type);
  if (!narrow.scheme.symmetric) narrow.zero_point.at(0) += narrow.scheme.lowest() - lowest;
  return narrow;
}

Graph with_narrow_activations(Graph typed, const Format& format, const Target& target,
                              const std::vector<Encoding>& narrow) {
  if (narrow.empty()) return typed;
  Clamper(typed, format, target, narrow).run();
  return tidy(std::move(typed));
}

}  // namespace bitwright
