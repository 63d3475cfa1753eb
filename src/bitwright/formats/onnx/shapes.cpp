#include "bitwright/formats/onnx/shapes.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <unordered_set>

#include "bitwright/formats/onnx/proto.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

bool is_too_new(const Graph& graph) {
  const auto& known = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  const auto standard = graph.opsets.find("");
  return standard != graph.opsets.end() && standard->second > known.at("").second;
}

/// Inference functions trust a node to have the inputs and attributes of its schema. One that has not becomes an
/// unknown op, which inference passes over. Gives what is wrong with each.
std::vector<std::string> hide_malformed_nodes(onnx::GraphProto& proto, const std::map<std::string, int64_t>& opsets) {
  std::vector<std::string> faults;
  for (auto& node : *proto.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (!attribute.has_g()) continue;
      std::ranges::move(hide_malformed_nodes(*attribute.mutable_g(), opsets), std::back_inserter(faults));
    }
    const auto opset = opsets.find(node.domain());
    if (opset == opsets.end()) continue;
    const auto* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), static_cast<int>(opset->second), node.domain());
    try {
      if (schema != nullptr) schema->Verify(node);
    } catch (const std::exception& fault) {
      faults.push_back("the " + node.op_type() + " node '" + node.name() + "' is malformed: " + fault.what());
      node.set_op_type("Malformed");
    }
  }
  return faults;
}

/// Copies inferred types into a graph's values.
class TypeCollector {
 public:
  explicit TypeCollector(Graph& graph) {
    for (Value& value : graph.values) {
      values_[value.name] = &value;
      for (const Dim& dim : value.shape.value_or(Dims{})) dim_names_.insert(dim.name);
    }
    for (const ValueId id : graph.main().inputs) values_.erase(graph.values[id].name);
  }

  void collect(const onnx::GraphProto& proto) {
    for (const auto& info : proto.input()) collect(info);
    for (const auto& info : proto.value_info()) collect(info);
    for (const auto& info : proto.output()) collect(info);
    for (const auto& node : proto.node()) {
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) collect(attribute.g());
        for (const auto& nested : attribute.graphs()) collect(nested);
      }
    }
  }

 private:
  void collect(const onnx::ValueInfoProto& info) {
    const auto found = values_.find(info.name());
    if (found == values_.end()) return;
    Value& value = *found->second;
    read_type(info.type(), value);
    if (!value.shape) return;
    // libonnx invents a name for every size that it cannot tell, and those must not reach the user's file.
    for (Dim& dim : *value.shape) {
      if (!dim_names_.contains(dim.name)) dim.name.clear();
    }
  }

  std::unordered_map<std::string, Value*> values_;
  std::unordered_set<std::string> dim_names_;
};

}  // namespace

std::vector<std::string> schema_faults(const Graph& graph) {
  return hide_malformed_nodes(*to_proto(sorted(graph), Purpose::Inference).model->mutable_graph(), graph.opsets);
}

Graph infer_shapes(Graph graph, bool follow_arithmetic) {
  if (is_too_new(graph)) return graph;
  const Skeleton skeleton = to_proto(sorted(graph), Purpose::Inference);
  for (const auto& large : skeleton.large) large.proto->set_data_location(onnx::TensorProto::EXTERNAL);
  hide_malformed_nodes(*skeleton.model->mutable_graph(), graph.opsets);
  try {
    const onnx::ShapeInferenceOptions options(/*check_type_val=*/false, /*strict_mode_val=*/0, follow_arithmetic);
    onnx::shape_inference::InferShapes(*skeleton.model, onnx::OpSchemaRegistry::Instance(), options);
  } catch (const std::exception&) {
    return graph;
  }
  TypeCollector(graph).collect(skeleton.model->graph());
  return graph;
}

}  // namespace bitwright::onnx_format
