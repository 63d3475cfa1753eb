#include "bitwright/formats/onnx/shapes.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "bitwright/formats/onnx/declared_sizes.h"
#include "bitwright/formats/onnx/fused_ops.h"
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

void infer_fused_output(onnx::InferenceContext& context, const FusedOp& op, size_t index) {
  using enum FusedOp::Output;
  const FusedOp::Output kind = op.outputs[index];
  if (kind == Statistic || kind == Lengths) {
    onnx::updateOutputElemType(context, index, kind == Lengths ? onnx::TensorProto::INT32 : onnx::TensorProto::FLOAT);
  } else {
    onnx::propagateElemTypeFromInputToOutput(context, op.typed_input, index);
  }
  if (kind == Typed || kind == Statistic || !onnx::hasInputShape(context, 0)) return;
  onnx::TensorShapeProto shape = onnx::getInputShape(context, 0);
  if (shape.dim_size() < 2) return;
  if (kind == Product) shape.mutable_dim()->rbegin()->set_dim_value(onnx::getAttribute(context, "N", int64_t{-1}));
  const int kept = kind == Lengths ? 1 : kind == Tokens ? 2 : shape.dim_size();
  shape.mutable_dim()->DeleteSubrange(kept, shape.dim_size() - kept);
  if (kind == Tokens) shape.add_dim();
  onnx::updateOutputShape(context, index, shape);
}

/// Whether an input is a vector of more than `most` elements.
template <class Context>
bool is_long(const Context& context, size_t input, int64_t most) {
  const onnx::TypeProto* type = input < context.getNumInputs() ? context.getInputType(input) : nullptr;
  if (type == nullptr) return false;
  const onnx::TensorShapeProto& shape = type->tensor_type().shape();
  return shape.dim_size() == 1 && shape.dim(0).dim_value() > most;
}

/// libonnx makes a message for each element of a vector that it follows, and for each axis that a vector stands for.
/// This copy of an op leaves long vectors alone.
onnx::OpSchema with_bounded_memory(onnx::OpSchema schema) {
  constexpr int64_t kLongestFollowed = 1024;
  if (schema.has_data_propagation_function() && schema.Name() != "Shape") {
    schema.PartialDataPropagationFunction(
        [follow = schema.GetDataPropagationFunction()](onnx::DataPropagationContext& context) {
          for (size_t i = 0; i < context.getNumInputs(); ++i) {
            if (is_long(context, i, kLongestFollowed)) return;
          }
          follow(context);
        });
  }
  if (const int slot = shape_operand(schema.Name()); slot >= 0 && schema.has_type_and_shape_inference_function()) {
    schema.TypeAndShapeInferenceFunction(
        [slot, infer = schema.GetTypeAndShapeInferenceFunction()](onnx::InferenceContext& context) {
          if (!is_long(context, slot, kMostAxes)) infer(context);
        });
  }
  return schema;
}

/// libonnx's ops, and the runtime's fused ones. Its own registry is left alone, as the process may share it.
class Schemas final : public onnx::ISchemaRegistry {
 public:
  Schemas() {
    for (const FusedOp& op : fused_ops()) {
      onnx::OpSchema& schema = fused_[{std::string(op.domain), std::string(op.op)}];
      schema.TypeAndShapeInferenceFunction([&op](onnx::InferenceContext& context) {
        if (context.getNumInputs() <= static_cast<size_t>(op.typed_input)) return;
        for (size_t i = 0; i < std::min(context.getNumOutputs(), op.outputs.size()); ++i) {
          infer_fused_output(context, op, i);
        }
      });
    }
  }

  const onnx::OpSchema* GetSchema(const std::string& op, int version, const std::string& domain) const override {
    if (const auto found = fused_.find({domain, op}); found != fused_.end()) return &found->second;
    const onnx::OpSchema* standard = onnx::OpSchemaRegistry::Schema(op, version, domain);
    if (standard == nullptr) return nullptr;
    const std::scoped_lock lock(mutex_);
    if (!bounded_.contains(standard)) bounded_.emplace(standard, with_bounded_memory(*standard));
    return &bounded_.at(standard);
  }

 private:
  std::map<std::pair<std::string, std::string>, onnx::OpSchema> fused_;
  mutable std::mutex mutex_;
  mutable std::map<const onnx::OpSchema*, onnx::OpSchema> bounded_;
};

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
    static const Schemas schemas;
    onnx::shape_inference::InferShapes(*skeleton.model, &schemas, options);
  } catch (const std::exception&) {
    return graph;
  }
  TypeCollector(graph).collect(skeleton.model->graph());
  return graph;
}

}  // namespace bitwright::onnx_format
