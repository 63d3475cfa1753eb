// Loading a model on its own runtime, or else as ONNX.
#include <set>

#include "bitwright/algorithms/reference.h"
#include "bitwright/api/adapters.h"
#include "bitwright/api/models.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/declared_sizes.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/formats/tflite/format.h"
#include "bitwright/formats/tflite/to_onnx.h"
#include "bitwright/runtime/half_runner.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

Adapters adapters;

/// ONNX Runtime's integer kernels saturate on some CPUs where the model's own runtime does not, so none is used.
class Simulation final : public Runner {
 public:
  Simulation(const Graph& onnx, const std::string& name, std::string remark, Device device = Device::Cpu)
      : session_(onnx, {.integer_kernels = false, .device = device}, name), remark_(std::move(remark)) {}

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const override { return session_.run(inputs); }
  std::string runtime() const override { return "simulated on " + session_.runtime() + remark_; }

 private:
  Session session_;
  std::string remark_;
};

/// What `open` makes of the model's file, which is written for it if there is none.
template <class Open>
std::shared_ptr<const Runner> from_file(const OpenModel& model, Open open) {
  if (!model.stored.files.empty() && !model.checkpoint) return open(model.stored.files.front());

  struct Written {
    TemporaryFolder folder;
    std::shared_ptr<const Runner> runner;
  };
  const auto written = std::make_shared<Written>();
  const Path file = written->folder / ("model" + model.format->suffix);
  model.format->write(model.stored.graph, file, {});
  written->runner = open(file);
  if (written->runner == nullptr) return nullptr;
  return {written, written->runner.get()};
}

std::shared_ptr<const Runner> on_litert(const OpenModel& model) {
  if (adapters.litert == nullptr) return nullptr;
  const auto assigns = [](const Node& node) { return node.is("ASSIGN_VARIABLE"); };
  const bool stateful = std::ranges::any_of(model.stored.graph.nodes, assigns);
  return from_file(model, [&](const Path& file) { return adapters.litert(file, printable(model.name), stateful); });
}

std::shared_ptr<const Runner> on_openvino(const OpenModel& model) {
  if (adapters.openvino == nullptr) return nullptr;
  return from_file(model, [&](const Path& file) { return adapters.openvino(file, printable(model.name)); });
}

std::shared_ptr<const Runner> runner_for(const OpenModel& model, Target::Runtime runtime) {
  if (runtime == Target::Runtime::OpenVino) {
    if (auto runner = on_openvino(model)) return runner;
  }
  if (model.format->is_onnx()) {
    if (onnx_format::computes_in(model.stored.graph, DType::BFloat16)) {
      return half_runner(model.stored.graph, true, model.name);
    }
    // The runtime holds weights that lie inside the model twice, and maps those that lie beside it.
    const std::vector<Path>& files = model.stored.files;
    const bool rewrite = files.empty() || model.checkpoint || (files.size() == 1 && is_large(model.stored.graph));
    return rewrite ? std::make_shared<Session>(model.stored.graph, SessionOptions{}, model.name)
                   : std::make_shared<Session>(files.front(), model.name);
  }
  std::string remark;
  if (model.format == &tflite_format::format(tflite_format::Dialect::TfLite)) {
    if (auto runner = on_litert(model)) return runner;
    remark = " (LiteRT needs the Python package, with ai-edge-litert)";
  }
  return std::make_shared<Simulation>(whole_onnx_view(model, "cannot be simulated on ONNX Runtime" + remark),
                                      model.name, remark);
}

void require_runnable_sizes(const OpenModel& model) {
  const Graph& stored = model.stored.graph;
  onnx_format::require_modest_sizes(model.format->is_onnx() ? onnx_format::infer_shapes(stored) : stored, model.name);
}

/// Each op once, with its first node.
std::vector<std::string> onnx_obstacles(const Graph& graph) {
  std::vector<std::string> lines;
  std::set<std::string> seen;
  for (const Node& node : graph.nodes) {
    const std::string why = tflite_format::onnx_obstacle(graph, node);
    if (!why.empty() && seen.insert(node.op).second) {
      lines.push_back(fmt::format("{} '{}' ({})", node.op, graph.label(node).name, why));
    }
  }
  return lines;
}

LoadedModel with_ports(const OpenModel& model, const Graph& typed, std::shared_ptr<const Runner> runner) {
  return {model.name, std::move(runner), input_values(typed), output_values(typed)};
}

}  // namespace

void use_adapters(const Adapters& given) {
  adapters = given;
  set_hdf5_opener(given.hdf5);
  set_tokenizer_opener(given.tokenizer);
}

Graph onnx_view(const Format& format, Graph stored) {
  return onnx_format::format().lower(format.to_onnx(std::move(stored)), Target{});
}

Graph whole_onnx_view(const OpenModel& model, std::string_view failure, const Target& target) {
  const Graph& stored = model.stored.graph;
  Graph view = onnx_format::format().lower(model.format->to_onnx(stored), target);
  std::map<std::string, ValueId> returned;
  for (const ValueId id : view.main().outputs) returned[view.values[id].name] = id;
  view.main().outputs.clear();
  for (const ValueId id : stored.main().outputs) {
    const auto found = returned.find(stored.values[id].name);
    if (found == returned.end()) {
      throw error("{} {}, as there is no ONNX form of {}; cut the model before that with 'convert --outputs'",
                  model.name, failure, join(onnx_obstacles(stored)));
    }
    view.main().outputs.push_back(found->second);
  }
  return view;
}

LoadedModel load(const OpenModel& model, const Graph& typed) { return load(model, typed, {}); }

LoadedModel load(const OpenModel& model, const Graph& typed, const Target& target) {
  require_runnable_sizes(model);
  return with_ports(model, typed, runner_for(model, target.runtime));
}

LoadedModel load_on(Device device, const OpenModel& model, const Graph& typed) {
  if (device == Device::Cpu) return load(model, typed);
  require_runnable_sizes(model);
  if (model.format->is_onnx()) {
    const SessionOptions options{.device = device};
    return with_ports(model, typed, std::make_shared<Session>(model.stored.graph, options, model.name));
  }
  const Graph view = whole_onnx_view(model, "cannot run on a GPU");
  return with_ports(model, typed, std::make_shared<Simulation>(view, model.name, "", device));
}

Device device_for(const Recipe& recipe) {
  const Device device = lower_case(trim(recipe.device)) == "cuda" ? Device::Cuda : Device::Cpu;
  require_device(device);
  return device;
}

std::shared_ptr<const Cluster> cluster_for(const Recipe& recipe, Device device) {
  if (recipe.ray.empty()) return nullptr;
  if (adapters.ray == nullptr) {
    throw error("--ray needs the Python package of bitwright; install it with its extra 'ray', and use its command");
  }
  return adapters.ray(recipe.ray, static_cast<int>(recipe.threads), device == Device::Cuda);
}

bool is_on_openvino(const LoadedModel& loaded) { return loaded.runner->runtime().starts_with("OpenVINO"); }

}  // namespace bitwright
