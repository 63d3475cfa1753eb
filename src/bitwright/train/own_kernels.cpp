#include "bitwright/train/own_kernels.h"

#include "bitwright/formats/onnx/format.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/runtime/training_kernels.h"

namespace bitwright::training {

Graph fuse_clamps(Graph graph) {
  const Uses uses(graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    Node& node = graph.nodes[id];
    if (node.domain != kTrainingDomain || node.op != "FakeQuantize") continue;
    const NodeId producer = uses.producer(node.inputs[0]);
    if (producer == kNone || uses.only_reader(node.inputs[0]) != id) continue;
    const Traits traits = onnx_format::format().traits(graph, graph.nodes[producer]);
    const Range both = traits.clamp.intersection({node.get<float>("min"), node.get<float>("max")});
    if (traits.kind != OpKind::Clamp || both.empty()) continue;
    node.set("min", both.min);
    node.set("max", both.max);
    node.inputs[0] = graph.nodes[producer].inputs[0];
  }
  return tidy(std::move(graph));
}

Graph on_own_kernels(Graph graph, int threads) {
  Builder builder(graph);
  graph.opsets[kTrainingDomain] = 1;
  for (Node& node : graph.nodes) {
    if (node.is("Conv")) {
      const Value weight = graph.values[node.inputs[1]];
      if (weight.data || weight.dtype != DType::Float32 || (weight.rank() != 3 && weight.rank() != 4)) continue;
      node.domain = kTrainingDomain;
      node.attributes = window_attributes(node, weight.rank() - 2);
      node.inputs.resize(3, kNone);
      builder.enter(node.body);
      if (node.inputs[2] == kNone) node.inputs[2] = builder.constant("no_bias", Tensor::zeros(DType::Float32, {0}));
    }
    if (node.domain != kTrainingDomain) continue;
    if (node.op == "Detach") {
      node.op = "Identity";
      node.domain.clear();
    } else {
      node.set("threads", int64_t{threads});
    }
  }
  return graph;
}

Attributes window_attributes(const Node& node, size_t axes) {
  return {{"strides", node.get<Shape>("strides", Shape(axes, 1))},
          {"dilations", node.get<Shape>("dilations", Shape(axes, 1))},
          {"pads", node.get<Shape>("pads", Shape(2 * axes, 0))},
          {"auto_pad", node.get<std::string>("auto_pad", "NOTSET")},
          {"group", node.get<int64_t>("group", 1)}};
}

}  // namespace bitwright::training
