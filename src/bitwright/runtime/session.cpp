#include "bitwright/runtime/session.h"

#include <malloc.h>

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/declared_sizes.h"
#include "bitwright/formats/onnx/file.h"
#include "bitwright/formats/onnx/types.h"
#include "bitwright/runtime/complaints.h"
#include "bitwright/runtime/onnxruntime.h"
#include "bitwright/runtime/probes.h"

namespace bitwright {
namespace {

/// The runtime's message on one line, without the path of the file, which may be a temporary one.
std::string reason(const Ort::Exception& exception, const Path& file = {}) {
  std::string_view message = exception.what();
  const std::string preamble = fmt::format("Load model from {} failed:", file.string());
  if (message.starts_with(preamble)) message.remove_prefix(preamble.size());
  std::vector<std::string> lines = split(message, '\n');
  for (std::string& line : lines) line = std::string(trim(line));
  std::erase(lines, "");
  return for_users(join(lines, " "));
}

Ort::SessionOptions runtime_options(const SessionOptions& options) {
  Ort::SessionOptions result;
  result.SetIntraOpNumThreads(options.threads);
  result.AddConfigEntry("session.force_spinning_stop", "1");  // The caller needs the cores between runs.
  result.SetInterOpNumThreads(1);
  result.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  result.SetGraphOptimizationLevel(options.optimise ? ORT_ENABLE_ALL : ORT_DISABLE_ALL);
  // A memory pattern is a second block per run, beside what the arena grew to in the first, and saves no time.
  result.DisableMemPattern();
  if (!options.integer_kernels) {
    result.AddConfigEntry("session.disable_quant_qdq", "1");
    result.AddConfigEntry("session.x64quantprecision", "1");  // for the ops that are written on codes
  }
  if (!options.probes.empty()) result.Add(probe_domain());
  if (options.training) result.Add(training_domain());
  if (options.device == Device::Cuda) use_cuda(result);
  return result;
}

Ort::Value view_of(const Tensor& tensor) {
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  const std::span<const std::byte> bytes = tensor.bytes().view;
  // The runtime does not write to inputs.
  return Ort::Value::CreateTensor(memory, const_cast<std::byte*>(bytes.data()), bytes.size(), tensor.shape().data(),
                                  tensor.shape().size(),
                                  static_cast<ONNXTensorElementDataType>(onnx_format::onnx_type(tensor.dtype())));
}

/// An output can point into an input or into the session, and must then be copied. No tensor for sequences, maps and
/// strings.
Tensor to_tensor(Ort::Value value, bool copies) {
  if (!value.HasValue() || !value.IsTensor()) return {};
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const DType dtype = onnx_format::dtype_of_onnx(info.GetElementType());
  if (dtype == DType::Unknown) return {};
  const Shape shape = info.GetShape();
  const std::span bytes(static_cast<const std::byte*>(value.GetTensorRawData()), byte_count(dtype, shape));
  if (copies) return {dtype, shape, Bytes::of(std::vector(bytes.begin(), bytes.end()))};
  return {dtype, shape, Bytes{bytes, std::make_shared<Ort::Value>(std::move(value))}};
}

Value describe(const std::string& name, const Ort::TypeInfo& type) {
  Value value{.name = name};
  if (type.GetONNXType() != ONNX_TYPE_TENSOR) return value;
  const Ort::ConstTensorTypeAndShapeInfo info = type.GetTensorTypeAndShapeInfo();
  value.dtype = onnx_format::dtype_of_onnx(info.GetElementType());
  if (info.GetDimensionsCount() == 0) return value;  // A scalar and an unknown rank look alike in this API.
  value.shape = to_dims(info.GetShape());
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  for (size_t axis = 0; axis < names.size(); ++axis) (*value.shape)[axis].name = names[axis];
  return value;
}

/// Gives freed memory back to the system. Each thread has a heap of its own, whose holes no other can fill.
void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

Graph as_probed(const Graph& graph, const SessionOptions& options) {
  if (options.probes.empty()) return graph;
  return options.keeps_outputs ? with_probes_and_outputs(graph, options.probes)
                               : with_probes(graph, options.probes, options.in_line);
}

std::vector<const char*> c_strings(const std::vector<std::string>& names) {
  std::vector<const char*> pointers(names.size());
  std::ranges::transform(names, pointers.begin(), &std::string::c_str);
  return pointers;
}

}  // namespace

struct Session::State {
  State(const Path& file, const SessionOptions& options, std::string model_name)
      : name(std::move(model_name)),
        probed(!options.probes.empty() && !options.keeps_outputs),
        copies(!options.training),
        on_gpu(options.device == Device::Cuda) {
    trim_heap();
    try {
      session = Ort::Session(environment, file.c_str(), runtime_options(options));
      input_names = session.GetInputNames();
      output_names = session.GetOutputNames();
    } catch (const Ort::Exception& exception) {
      throw error("ONNX Runtime {} cannot load {}: {}", onnxruntime_version(), name, reason(exception, file));
    }
    trim_heap();  // Laying out the weights leaves holes of nearly their size.
  }

  std::vector<Ort::Value> run(const std::vector<Tensor>& inputs) {
    if (inputs.size() != input_names.size()) {
      throw error("{} takes {}, and was given {}", name, counted(input_names.size(), "input"), inputs.size());
    }
    if (output_names.empty()) return {};
    try {
      std::vector<Ort::Value> views;
      std::ranges::transform(inputs, std::back_inserter(views), view_of);
      return session.Run(Ort::RunOptions{nullptr}, c_strings(input_names).data(), views.data(), views.size(),
                         c_strings(output_names).data(), output_names.size());
    } catch (const Ort::Exception& exception) {
      throw error("ONNX Runtime cannot run {}: {}", name, reason(exception));
    }
  }

  std::string name;
  bool probed;
  bool copies;
  bool on_gpu;
  /// Loaded first, as even an empty session needs the library to be destroyed.
  const Ort::Env& environment = onnxruntime_environment();
  Ort::Session session{nullptr};
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
};

Session::Session(const Graph& graph, const SessionOptions& options, const std::string& name) {
  onnx_format::require_modest_sizes(graph, name);
  // The runtime maps external data instead of copying it, and the mapping outlives the folder.
  const TemporaryFolder folder;
  const Path file = folder / "model.onnx";
  onnx_format::write(as_probed(graph, options), file, {.external_data = "model.data"});
  state_ = std::make_unique<State>(file, options, name);
}

Session::Session(const Path& file, const std::string& name)
    : state_(std::make_unique<State>(file, SessionOptions{}, name)) {}

Session::~Session() {
  state_.reset();
  trim_heap();
}

std::vector<Tensor> Session::run(const std::vector<Tensor>& inputs) const {
  std::vector<Ort::Value> results = state_->run(inputs);
  std::vector<Tensor> outputs;
  if (state_->probed) return outputs;
  for (Ort::Value& result : results) outputs.push_back(to_tensor(std::move(result), state_->copies));
  return outputs;
}

void Session::observe(const std::vector<Tensor>& inputs, const Observer& observer) const {
  observing_with(observer, [&] { state_->run(inputs); });
}

std::string Session::runtime() const {
  return "ONNX Runtime " + onnxruntime_version() + (state_->on_gpu ? " with CUDA" : "");
}

std::vector<Value> Session::outputs() const {
  std::vector<Value> values;
  if (state_->probed) return values;
  for (size_t i = 0; i < state_->output_names.size(); ++i) {
    values.push_back(describe(state_->output_names[i], state_->session.GetOutputTypeInfo(i)));
  }
  return values;
}

}  // namespace bitwright
