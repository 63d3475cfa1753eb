// Opening a model of any format, and loading it on its runtime. Not installed.
#pragma once

#include "bitwright/algorithms/compare.h"
#include "bitwright/api/cluster.h"
#include "bitwright/api/commands.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"
#include "bitwright/runtime/device.h"

namespace bitwright {

struct ModelFolder;

inline bool given(const Data& data) { return !std::holds_alternative<std::monostate>(data); }

struct OpenModel {
  std::string name;  ///< For messages.
  const Format* format = nullptr;
  StoredModel stored;
  bool checkpoint = false;                    ///< Its files are MXNet's, and its graph and format ONNX.
  std::shared_ptr<const ModelFolder> folder;  ///< Set if the user named the model by its folder.
};

/// The format that a file's suffix names; null if none does.
const Format* format_by_suffix(const Path& path);
/// Throws if the suffix names another format.
void require_suffix(const Format& format, const Path& output);

/// The content tells the format, and else the suffix. `recipe` is the one that with_interface() will get.
OpenModel open_model(const Model& model, const Recipe& recipe = {});

/// The named target, or the format's default. Throws if it is for another format.
Target target_for(const OpenModel& model, const std::string& name);

/// Throws unless the target lets a model's input or output have this type.
void require_end_type(const Target& target, const std::string& name, DType type);

/// The model with the recipe's input shapes and outputs. If that changes it, it has no files any more.
OpenModel with_interface(OpenModel model, const Recipe& recipe);

/// The inputs that samples must feed.
std::vector<Value> input_values(const Graph& graph);
std::vector<Value> output_values(const Graph& graph);

/// The part of a stored graph that has an ONNX form, in ONNX's own ops.
Graph onnx_view(const Format& format, Graph stored);

/// The same with exactly the model's outputs. If one is out of reach, it throws "NAME `failure`" and lists the ops.
Graph whole_onnx_view(const OpenModel& model, std::string_view failure, const Target& target = {});

/// On the format's own runtime, or else simulated on ONNX Runtime. `typed` is the model's lifted graph.
LoadedModel load(const OpenModel& model, const Graph& typed);
/// The same, but on the target's runtime, if it names one that is installed.
LoadedModel load(const OpenModel& model, const Graph& typed, const Target& target);
/// Whether that found the runtime.
bool is_on_openvino(const LoadedModel& loaded);
/// As load(), but a GPU only has ONNX Runtime, so other formats are simulated there.
LoadedModel load_on(Device device, const OpenModel& model, const Graph& typed);

/// The recipe's. Throws if no model can run there.
Device device_for(const Recipe& recipe);
/// The recipe's, or null if it names none. Throws if it cannot be joined.
std::shared_ptr<const Cluster> cluster_for(const Recipe& recipe, Device device);

PortReport describe_port(const Value& value);
std::vector<PortReport> quantized_ports(const Graph& typed);
std::vector<NodeReport> describe_nodes(const Graph& typed, const Format& format);

/// Throws if `output` is one of `inputs` under any name.
void require_distinct(const Path& output, const std::vector<Path>& inputs);

}  // namespace bitwright
