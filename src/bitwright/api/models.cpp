#include "bitwright/api/models.h"

#include "bitwright/algorithms/interface.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/precisions.h"
#include "bitwright/runtime/session.h"

namespace bitwright {

const Format* format_by_suffix(const Path& path) {
  for (const Format* format : {&onnx_format::format()}) {
    if (format->suffix == suffix_of(path)) return format;
  }
  return nullptr;
}

OpenModel open_model(const Model& model) {
  const Format* named = format_by_suffix(model.path);
  const Format& format = named != nullptr ? *named : onnx_format::format();
  if (!model.path.empty()) return {model.path.string(), &format, format.read(model.path)};
  const std::string name = "the model in memory";
  return {name, &format, format.parse(model.bytes, name)};
}

Target target_for(const OpenModel& model, const std::string& name) {
  Target target = load_target(name.empty() ? model.format->default_target : name);
  if (target.format != model.format->name) {
    throw error("{} is {}, but the target {} is for {}; try --target {}", model.name, model.format->name, target.name,
                target.format, model.format->default_target);
  }
  return target;
}

OpenModel with_interface(OpenModel model, const Recipe& recipe) {
  if (recipe.input_shape.empty() && recipe.outputs.empty()) return model;
  Graph& graph = model.stored.graph;
  graph = cut_at(with_input_shapes(std::move(graph), recipe.input_shape), recipe.outputs);
  model.stored.files.clear();
  return model;
}

std::vector<Value> input_values(const Graph& graph) {
  std::vector<Value> inputs;
  for (const ValueId id : graph.feeds()) inputs.push_back(graph.values[id]);
  return inputs;
}

LoadedModel load(const OpenModel& model, const Graph& typed) {
  LoadedModel loaded{.name = model.name, .inputs = input_values(typed)};
  for (const ValueId id : typed.main().outputs) loaded.outputs.push_back(typed.values[id]);
  loaded.runner = model.stored.files.empty()
                      ? std::make_shared<Session>(model.stored.graph, SessionOptions{}, model.name)
                      : std::make_shared<Session>(model.stored.files.front(), model.name);
  return loaded;
}

PortReport describe_port(const Value& value) {
  PortReport port{value.name, std::string(to_text(value.dtype)), value.shape ? to_text(*value.shape) : "?"};
  if (value.encoding && value.encoding->scale.size() == 1) {
    port.scale = value.encoding->scale[0];
    port.zero_point = value.encoding->zero_point[0];
  }
  return port;
}

std::vector<PortReport> quantized_ports(const Graph& typed) {
  std::vector<PortReport> ports;
  for (const auto* ends : {&typed.main().inputs, &typed.main().outputs}) {
    for (const ValueId id : *ends) {
      if (typed.values[id].encoding) ports.push_back(describe_port(typed.values[id]));
    }
  }
  return ports;
}

std::vector<NodeReport> describe_nodes(const Graph& typed, const Format& format) {
  std::vector<NodeReport> nodes;
  const std::vector<std::string> precisions = precisions_of(typed, format);
  for (NodeId id = 0; id < typed.node_count(); ++id) {
    const Node& node = typed.nodes[id];
    if (!is_conversion(node)) nodes.push_back({typed.label(node).name, qualified_op(node), precisions[id]});
  }
  return nodes;
}

void require_distinct(const Path& output, const std::vector<Path>& inputs) {
  for (const Path& input : inputs) {
    std::error_code absent;
    if (std::filesystem::equivalent(output, input, absent)) {
      throw error("{}: writing it would replace an input; choose another name", output.string());
    }
  }
}

}  // namespace bitwright
