#include "bitwright/formats/onnx/opset.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/opset_changes.h"
#include "bitwright/formats/onnx/proto.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

Graph raised(Graph graph, int64_t version, ConstantsAs constants) {
  const auto [standard, was_absent] = graph.opsets.try_emplace("", version);
  const int64_t from = standard->second;
  if (was_absent || from >= version) return graph;
  if (from < kOldestOpset) {
    throw error("the model has opset {}, and the oldest that can be raised is {}; export it with opset {}", from,
                kOldestOpset, version);
  }
  if (version > kNewestOpset) {
    throw error("opset {} is past {}, the newest that a model can be raised to; export it with opset {}", version,
                kNewestOpset, version);
  }
  graph = apply_opset_changes(std::move(graph), from, version, constants);
  graph.opsets[""] = version;
  return graph;
}

Graph graph_of(const onnx::FunctionProto& function) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  *model.mutable_opset_import() = function.opset_import();
  auto& body = *model.mutable_graph();
  *body.mutable_node() = function.node();
  *body.mutable_value_info() = function.value_info();
  for (const std::string& name : function.input()) body.add_input()->set_name(name);
  for (const std::string& name : function.output()) body.add_output()->set_name(name);
  TensorReader tensors({}, std::nullopt);
  return sorted(from_proto(model, tensors));
}

/// Runtimes inline functions into the model, so their opsets must keep up with its own.
void raise_function(onnx::FunctionProto& function, int64_t version) try {
  const auto is_behind = [&](const auto& opset) {
    return domain_of(opset.domain()).empty() && opset.version() < version;
  };
  if (std::none_of(function.opset_import().begin(), function.opset_import().end(), is_behind)) return;
  const Skeleton skeleton = to_proto(raised(graph_of(function), version, ConstantsAs::Nodes), Purpose::File);
  for (const auto& [proto, bytes] : skeleton.large) proto->set_raw_data(std::string(as_text(bytes)));
  *function.mutable_node() = skeleton.model->graph().node();
  *function.mutable_value_info() = skeleton.model->graph().value_info();
  *function.mutable_opset_import() = skeleton.model->opset_import();
} catch (const Error& failure) {
  throw error("function '{}': {}", function.name(), failure.what());
}

}  // namespace

std::optional<Node> constant_node_for(const Opaque& reference) {
  const auto type = message_of<onnx::AttributeProto>(reference.bytes).type();
  if (type != onnx::AttributeProto::INTS && type != onnx::AttributeProto::FLOATS &&
      type != onnx::AttributeProto::FLOAT) {
    return std::nullopt;
  }
  return Node{.op = "Constant",
              .attributes = {{"value_" + lower_case(onnx::AttributeProto::AttributeType_Name(type)), reference}}};
}

Graph raise_opset(Graph graph, int64_t version) {
  if (const auto standard = graph.opsets.find(""); standard != graph.opsets.end() && standard->second >= version) {
    return graph;
  }
  graph = raised(std::move(graph), version, ConstantsAs::Initializers);
  auto model = message_of<onnx::ModelProto>(graph.extra);
  for (auto& function : *model.mutable_functions()) raise_function(function, version);
  graph.extra = model.SerializeAsString();
  return graph;
}

}  // namespace bitwright::onnx_format
