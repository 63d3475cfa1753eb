// ONNX Runtime fuses DequantizeLinear into a float product only if no other node reads its constants, and fails to load
// the model if they lie in an outer graph. So it is given a Transpose that moves nothing, which it folds into a copy.
#include <numeric>

#include "bitwright/formats/onnx/kernel_writer.h"
#include "bitwright/formats/onnx/rewrite_steps.h"

namespace bitwright::onnx_format {
namespace {

class Separator {
 public:
  explicit Separator(Graph& graph) : graph_(graph), uses_(graph), builder_(graph) {}

  void run() {
    const NodeId count = graph_.node_count();
    for (NodeId id = 0; id < count; ++id) {
      const Node& node = graph_.nodes[id];
      if (!(node.is("MatMul") || node.is("Gemm")) || !is_dequantized(node.input(1))) continue;
      // 16-bit codes have no integer kernel, so the runtime takes their product for a float one.
      if (!is_dequantized(node.input(0)) || (node.body != kMainBody && has_wide_codes(node.input(0)))) separate(id);
    }
  }

 private:
  bool is_dequantized(ValueId id) const { return producer_if(graph_, uses_, id, "DequantizeLinear") != nullptr; }

  bool has_wide_codes(ValueId dequantized) const {
    const DType type = graph_.values[graph_.nodes[uses_.producer(dequantized)].inputs[0]].dtype;
    return type == DType::Int16 || type == DType::UInt16;
  }

  void separate(NodeId layer) {
    const ValueId weight = graph_.nodes[layer].inputs[1];
    const NodeId source = uses_.producer(weight);
    Node dequantize = originals_.try_emplace(source, graph_.nodes[source]).first->second;
    const Value& codes = graph_.values[dequantize.inputs[0]];
    if (!codes.encoding || codes.rank() != 2 || dequantize.body != graph_.nodes[layer].body) return;
    const NodeId producer = uses_.producer(dequantize.inputs[0]);
    if (!codes.data && (producer == kNone || graph_.constant(graph_.nodes[producer].input(0)) == nullptr)) return;

    builder_.enter(dequantize.body);
    const bool shared = uses_.readers(weight).size() > 1;
    for (ValueId& input : dequantize.inputs) {
      if (shared || uses_.only_reader(input) != source || graph_.values[input].body != dequantize.body)
        input = copy(input);
    }
    if (uses_.readers(weight)[0].node == layer) {
      graph_.nodes[source] = std::move(dequantize);
      return;
    }
    dequantize.outputs[0] = graph_.nodes[layer].inputs[1] = builder_.add_like(weight, "");
    builder_.add(std::move(dequantize));
  }

  /// Each copy is made from the last, or the runtime would merge them again.
  ValueId copy(ValueId id) {
    ValueId& last = copies_.try_emplace({id, builder_.body()}, id).first->second;
    Node node{"Transpose", {last}, {builder_.add_like(id, "_copy")}};
    Shape order(std::max(graph_.values[id].rank(), 0));
    std::iota(order.begin(), order.end(), 0);
    if (order.size() > 1) node.set("perm", order);
    last = node.outputs[0];
    builder_.add(std::move(node));
    return last;
  }

  Graph& graph_;
  Uses uses_;
  Builder builder_;
  std::map<NodeId, Node> originals_;
  std::map<std::pair<ValueId, BodyId>, ValueId> copies_;
};

}  // namespace

void separate_weights(Graph& graph) { Separator(graph).run(); }

}  // namespace bitwright::onnx_format
