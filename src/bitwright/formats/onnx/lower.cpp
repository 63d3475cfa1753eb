#include <set>

#include "bitwright/base/files.h"
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/formats/onnx/kernel_writer.h"
#include "bitwright/formats/onnx/opset.h"
#include "bitwright/formats/onnx/qdq.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/plan/apply.h"

namespace bitwright::onnx_format {
namespace {

constexpr int64_t kOpsetWithOutputType = 21;
constexpr int64_t kOpsetWithBlocks = 21;

class Lowerer {
 public:
  Lowerer(Graph& graph, const Target& target) : graph_(graph), target_(target), uses_(graph), builder_(graph) {}

  void run() {
    const NodeId count = graph_.node_count();
    std::vector<Traits> all;
    for (const Node& node : graph_.nodes) all.push_back(traits(graph_, node));
    if (target_.requantizes_float_layers && graph_.opsets[""] >= kOpsetWithOutputType) shield_moves(all);
    for (NodeId id = 0; id < count; ++id) {
      const Node& node = graph_.nodes[id];
      if (!is_conversion(node)) {
        quantize_outputs(id);
      } else if (is_half(graph_.values[node.inputs[0]].dtype) &&
                 graph_.values[node.outputs[0]].dtype == DType::Float32) {
        reals_.try_emplace({node.inputs[0], node.body}, node.outputs[0]);
      }
    }
    for (NodeId id = 0; id < count; ++id) {
      if (is_conversion(graph_.nodes[id])) spell_conversion(id);
    }
    for (NodeId id = 0; id < count; ++id) {
      if (!graph_.nodes[id].op.empty()) dequantize_inputs(id, all[id]);
    }
  }

 private:
  /// The value that holds the codes of a typed value, or kNone if that is not quantized.
  ValueId codes_of(ValueId id) const {
    if (const auto moved = moved_.find(id); moved != moved_.end()) return moved->second;
    return id != kNone && graph_.values[id].encoding ? id : kNone;
  }

  ValueId real_like(ValueId id, std::string_view suffix) {
    const ValueId real = builder_.add_like(id, suffix);
    graph_.values[real].dtype = DType::Float32;
    graph_.values[real].encoding.reset();
    return real;
  }

  /// Scales and zero points lie in the main body, where every body sees them. Those of activations are stored once. A
  /// constant keeps its own, or ONNX Runtime fails to load it with session.x64quantprecision.
  ValueId parameter(const std::string& name, const Tensor& data, ValueId codes) {
    const bool is_weight =
        graph_.constant(codes) != nullptr || graph_.values[codes].encoding->scheme.type == DType::Int4;
    const ValueId owner = is_weight ? codes : kNone;
    const auto [entry, is_new] = parameters_.try_emplace({owner, data.dtype(), std::string(as_text(data.bytes()))});
    if (is_new) {
      const BodyId body = builder_.body();
      builder_.enter(kMainBody);
      entry->second = builder_.constant(name, data);
      builder_.enter(body);
    }
    return entry->second;
  }

  void add_linear(const std::string& op, ValueId from, ValueId to, ValueId codes) {
    const Value value = graph_.values[codes];
    const Encoding& encoding = value.encoding.value();
    Node node{.op = op, .inputs = {from}, .outputs = {to}};
    Shape shape;
    const Granularity& granularity = encoding.scheme.granularity;
    if (value.data && granularity.blockwise()) {
      const auto longest = std::ranges::max_element(granularity.block);
      shape = granularity.blocks(value.data.shape());
      node.set("axis", int64_t{longest - granularity.block.begin()});
      node.set("block_size", *longest);
    } else if (encoding.scale.size() > 1) {
      shape = {std::ssize(encoding.scale)};
      node.set("axis", int64_t{granularity.channel_axis()});
    }
    node.inputs.push_back(parameter("scale", Tensor(shape, encoding.scale), codes));
    if (value.dtype != DType::Int32) {
      node.inputs.push_back(parameter("zero_point", Tensor(shape, encoding.zero_point).cast(value.dtype), codes));
    }
    builder_.add(std::move(node));
  }

  /// The real numbers of a value, in the current body.
  ValueId real_of(ValueId id) {
    const ValueId codes = codes_of(id);
    if (codes == kNone) return id;
    const auto [entry, is_new] = reals_.try_emplace({codes, builder_.body()});
    if (is_new) {
      entry->second = real_like(id, "_dq");
      add_linear("DequantizeLinear", codes, entry->second, codes);
    }
    return entry->second;
  }

  /// ONNX Runtime's integer kernels take no 4-bit weights, but it folds a Cast to 8 bits as it loads the model.
  ValueId widened(ValueId packed) {
    const auto [entry, is_new] = widened_.try_emplace({packed, builder_.body()});
    if (is_new) {
      entry->second = builder_.add_like(packed, "_int8");
      graph_.values[entry->second].dtype = DType::Int8;
      add_cast(packed, entry->second);
    }
    return entry->second;
  }

  /// The node goes on writing real numbers under the value's own name, unless a body returns the codes under it.
  void quantize_outputs(NodeId id) {
    builder_.enter(graph_.nodes[id].body);
    for (size_t i = 0; i < graph_.nodes[id].outputs.size(); ++i) {
      ValueId real = graph_.nodes[id].outputs[i];
      ValueId codes = codes_of(real);
      if (codes == kNone) continue;
      if (uses_.returned(codes)) {
        real = real_like(codes, "_raw");
        graph_.nodes[id].outputs[i] = real;
      } else {
        codes = moved_[real] = builder_.add_like(real, "_q");
        graph_.values[real].dtype = DType::Float32;
        graph_.values[real].encoding.reset();
      }
      add_linear("QuantizeLinear", real, codes, codes);
    }
  }

  void add_cast(ValueId from, ValueId to) {
    builder_.add(Node{"Cast", {from}, {to}, {{"to", int64_t{onnx_type(graph_.values[to].dtype)}}}});
  }

  void spell_conversion(NodeId id) {
    const Node node = std::exchange(graph_.nodes[id], Node{});
    builder_.enter(node.body);
    ValueId from = node.inputs[0];
    const ValueId to = node.outputs[0];
    const ValueId codes = codes_of(from);
    if (codes != kNone && graph_.values[to].dtype == DType::Float32) {
      reals_.try_emplace({codes, node.body}, to);
      dequantized_.insert(to);
      return add_linear("DequantizeLinear", codes, to, codes);
    }
    from = real_of(from);
    if (codes_of(to) == kNone) return add_cast(from, to);
    if (graph_.values[from].dtype != DType::Float32) {
      const auto [entry, is_new] = reals_.try_emplace({from, node.body});
      if (is_new) add_cast(from, entry->second = real_like(from, "_float"));
      from = entry->second;
    }
    add_linear("QuantizeLinear", from, to, to);
  }

  void dequantize_inputs(NodeId id, const Traits& traits) {
    builder_.enter(graph_.nodes[id].body);
    std::vector<ValueId> inputs = graph_.nodes[id].inputs;
    // The runtime would also put its integer kernel in place of a pool that this kernel cannot compute.
    const bool must_stay_float = traits.kind == OpKind::Layer || (traits.averages && !traits.obstacle.empty());
    if (target_.requantizes_float_layers && must_stay_float && codes_of(inputs[0]) == kNone && was_codes(inputs[0])) {
      inputs[0] = shielded(inputs[0]);
    }
    if (traits.kind == OpKind::Layer && codes_of(inputs[0]) != kNone && graph_.values[inputs[1]].dtype == DType::Int4) {
      inputs[1] = widened(inputs[1]);
    }
    const bool takes_codes = graph_.nodes[id].op == "MatMulIntegerToFloat" || graph_.nodes[id].is("ConvInteger");
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId codes = codes_of(inputs[i]);
      if (codes != kNone) inputs[i] = takes_codes || traits.roles[i] == Role::ShapeOnly ? codes : real_of(inputs[i]);
    }
    graph_.nodes[id].inputs = inputs;
  }

  /// ONNX Runtime copies conversions across float moves. Once QuantizeLinear can name its output's type, the copies
  /// do, and x86 builds then fail to load them when they turn int8 into uint8.
  void shield_moves(const std::vector<Traits>& all) {
    const auto converts = [&](NodeId id) { return id != kNone && is_conversion(graph_.nodes[id]); };
    for (NodeId id = 0; id < std::ssize(all); ++id) {
      if (!converts(id)) continue;
      const ValueId from = graph_.nodes[id].inputs[0];
      const ValueId to = graph_.nodes[id].outputs[0];
      if (graph_.values[from].dtype != DType::Int8 || codes_of(to) != kNone) continue;
      for (const Use& use : uses_.readers(to)) {
        const Node& reader = graph_.nodes[use.node];
        if (all[use.node].kind != OpKind::Move || use.index != 0 || converts(uses_.only_reader(reader.outputs.at(0))))
          continue;
        builder_.enter(reader.body);
        const ValueId copy = shielded(to);
        graph_.nodes[use.node].inputs[0] = copy;
      }
    }
  }

  /// A copy that no optimiser removes: the Sum of one term. It hides from a float node that its input was codes.
  ValueId shielded(ValueId id) {
    const ValueId copy = builder_.add_like(id, "_float");
    builder_.add(Node{"Sum", {id}, {copy}});
    return copy;
  }

  /// Runtimes carry a dequantization forward through nodes that only move values.
  bool was_codes(ValueId id) const {
    while (id != kNone && id < known_values_ && uses_.producer(id) != kNone) {
      const Node& producer = graph_.nodes[uses_.producer(id)];
      if (producer.op.empty()) return dequantized_.contains(id);  // a conversion that has been spelled
      if (traits(graph_, producer).kind != OpKind::Move) return false;
      id = producer.input(0);
    }
    return false;
  }

  Graph& graph_;
  const Target& target_;
  Uses uses_;
  Builder builder_;
  ValueId known_values_ = static_cast<ValueId>(graph_.values.size());
  std::map<ValueId, ValueId> moved_;
  std::set<ValueId> dequantized_;
  std::map<std::pair<ValueId, BodyId>, ValueId> reals_;  ///< The float32 form of codes or of halves, in each body.
  std::map<std::pair<ValueId, BodyId>, ValueId> widened_;
  std::map<std::tuple<ValueId, DType, std::string>, ValueId> parameters_;
};

/// Four-bit types and DequantizeLinear's blocks came with one opset.
bool has_blocks_or_nibbles(const Graph& graph) {
  const auto stores = [](const Value& value) {
    const bool has_blocks = value.encoding && value.encoding->scheme.granularity.blockwise();
    return value.data && (has_blocks || bits_of(value.dtype) == 4);
  };
  const auto reads = [](const Node& node) {
    return node.is("DequantizeLinear") && node.get<int64_t>("block_size") > 0;
  };
  return std::ranges::any_of(graph.values, stores) || std::ranges::any_of(graph.nodes, reads);
}

}  // namespace

Graph lower(Graph typed, const Target& target) {
  typed = retype_casts(std::move(typed));
  const std::vector<ValueId> half_layers = half_layers_with_codes(typed);
  lower_layers(typed, target);
  lower_tables(typed, target);
  if (has_blocks_or_nibbles(typed)) typed = raise_opset(sorted(std::move(typed)), kOpsetWithBlocks);
  Lowerer(typed, target).run();
  narrow_weights(typed, half_layers);
  share_constants(typed);
  if (target.requantizes_float_layers) separate_weights(typed);
  // Not tidy(): a Split is fused only if even its unused outputs are quantized.
  return shield_transposes(sorted(std::move(typed)));
}

}  // namespace bitwright::onnx_format
