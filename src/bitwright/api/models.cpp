#include "bitwright/api/models.h"

#include "bitwright/algorithms/interface.h"
#include "bitwright/api/checkpoints.h"
#include "bitwright/api/model_folder.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/formats/tflite/format.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/precisions.h"

namespace bitwright {
namespace {

using tflite_format::Dialect;

const Format& format_of(const Bytes& content, const Path& path) {
  if (const auto dialect = tflite_format::dialect_of(content)) return tflite_format::format(*dialect);
  const Format* named = format_by_suffix(path);
  return named != nullptr ? *named : onnx_format::format();
}

/// The shapes as NAME=SHAPE, where a lone input's name was left out.
std::vector<std::string> named_shapes(const Graph& graph, std::vector<std::string> shapes) {
  const std::vector<ValueId> feeds = graph.feeds();
  for (std::string& shape : shapes) {
    if (feeds.size() == 1 && shape.find('=') == std::string::npos) shape.insert(0, graph.values[feeds[0]].name + "=");
  }
  return shapes;
}

/// TFLite and Circle files give every tensor a shape. Open sizes that follow from the inputs are filled in.
Graph with_open_sizes_fixed(Graph graph, const Format& format, const std::vector<std::string>& shapes) {
  if (shapes.empty()) return graph;
  const Graph fixed = with_input_shapes(graph, shapes);
  for (const ValueId id : graph.feeds()) graph.values[id].shape = fixed.values[id].shape;
  const Graph view = onnx_format::infer_shapes(onnx_view(format, graph));
  std::map<std::string_view, const Value*> inferred;
  for (const Value& value : view.values) inferred[value.name] = &value;
  for (Value& value : graph.values) {
    const auto found = inferred.find(value.name);
    if (found == inferred.end() || found->second->rank() != value.rank()) continue;
    for (int axis = 0; axis < value.rank(); ++axis) {
      Dim& dim = value.shape.value()[axis];
      if (dim.size < 0) dim.size = found->second->shape.value()[axis].size;
    }
  }
  return graph;
}

}  // namespace

const Format* format_by_suffix(const Path& path) {
  for (const Format* format :
       {&onnx_format::format(), &tflite_format::format(Dialect::TfLite), &tflite_format::format(Dialect::Circle)}) {
    if (format->suffix == suffix_of(path)) return format;
  }
  return nullptr;
}

void require_suffix(const Format& format, const Path& output) {
  const Format* named = format_by_suffix(output);
  if (named != nullptr && named != &format) {
    throw usage_error("{}: the result is {}, so its name should end in {}", output.string(), format.name,
                      format.suffix);
  }
}

OpenModel open_model(const Model& model, const Recipe& recipe) {
  if (is_checkpoint(model)) return open_checkpoint(model, recipe);
  if (!model.params.empty()) throw usage_error("--params is for a model that is an MXNet -symbol.json file");
  if (is_folder(model.path)) {
    const auto folder = std::make_shared<const ModelFolder>(open_folder(model.path));
    const Path file = folder->path / folder->model;
    return {file.string(), &onnx_format::format(), onnx_format::format().read(file), false, folder};
  }
  const Format& format = format_of(model.path.empty() ? model.bytes : map_file(model.path), model.path);
  if (!model.path.empty()) return {model.path.string(), &format, format.read(model.path)};
  const std::string name = "the model in memory";
  return {name, &format, format.parse(model.bytes, name)};
}

Target target_for(const OpenModel& model, const std::string& name) {
  Target target = load_target(name.empty() ? model.format->default_target : name);
  if (target.format != model.format->name) {
    throw error("{} {} {}, but the target {} is for {}; try --target {}", model.name,
                model.checkpoint ? "becomes" : "is", model.format->name, target.name, target.format,
                model.format->default_target);
  }
  return target;
}

void require_end_type(const Target& target, const std::string& name, DType type) {
  if (std::ranges::count(target.io_types, type) > 0) return;
  std::vector<std::string> names;
  for (const DType own : target.io_types) names.emplace_back(to_text(own));
  throw error("'{}' cannot be {} on the target {}; choose one of {}", name, to_text(type), target.name, join(names));
}

OpenModel with_interface(OpenModel model, const Recipe& recipe) {
  if (recipe.input_shape.empty() && recipe.outputs.empty()) return model;
  Graph& graph = model.stored.graph;
  const std::vector<std::string> shapes = named_shapes(graph, recipe.input_shape);
  graph = model.format->is_onnx() ? with_input_shapes(std::move(graph), shapes)
                                  : with_open_sizes_fixed(std::move(graph), *model.format, shapes);
  graph = cut_at(std::move(graph), recipe.outputs);
  model.stored.files.clear();
  return model;
}

std::vector<Value> input_values(const Graph& graph) {
  std::vector<Value> inputs;
  for (const ValueId id : graph.feeds()) inputs.push_back(graph.values[id]);
  return inputs;
}

std::vector<Value> output_values(const Graph& graph) {
  std::vector<Value> outputs;
  for (const ValueId id : graph.main().outputs) outputs.push_back(graph.values[id]);
  return outputs;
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
