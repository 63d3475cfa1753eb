// Running ONNX graphs on the user's own ONNX Runtime, which is loaded when it is first needed.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "bitwright/base/files.h"
#include "bitwright/ir/graph.h"
#include "bitwright/runtime/device.h"
#include "bitwright/runtime/runner.h"

namespace bitwright {

/// Names the libonnxruntime to load, unless the environment variable BITWRIGHT_ONNXRUNTIME does.
void set_onnxruntime_library(const Path& path);

/// Loads the library now. Throws, saying what to install or set, if it is missing or too old.
void require_onnxruntime();

/// What a probe sees. The elements are valid only during the call.
struct Probed {
  size_t index;  ///< In the list of probed values.
  Shape shape;
  std::span<const float> values;
  /// For a probe in line: what the value's readers get instead. The observer must fill all of it.
  std::span<float> replacement;
};
using Observer = std::function<void(const Probed&)>;

struct SessionOptions {
  bool optimise = true;
  /// Float32 values to show to the observer of each run, in any body. If there are any, runs return no outputs.
  std::vector<ValueId> probes;
  /// Whether an op between a DequantizeLinear and a QuantizeLinear may compute on the codes.
  bool integer_kernels = true;
  /// Puts each probe between its value and the nodes that read it. Such a session is only for observe().
  bool in_line = false;
  /// With probes: the whole graph runs and returns its outputs. Call run() from observing_with() (runtime/probes.h).
  bool keeps_outputs = false;
  /// For one run. Probes need 1, with which a run stays on its caller's thread.
  int threads = 1;
  /// Offers the ops of runtime/training_kernels.h, and returns outputs in the runtime's own memory. A node must compute
  /// each of them.
  bool training = false;
  /// Inputs, outputs and probes stay on the host, and the runtime copies to and from it.
  Device device = Device::Cpu;
};

class Session final : public Runner {
 public:
  /// `name` stands for the model in messages.
  explicit Session(const Graph& graph, const SessionOptions& options = {}, const std::string& name = "the model");
  Session(const Path& file, const std::string& name);
  ~Session() override;

  /// An output that no Tensor can hold (a sequence, a map, strings) comes back as an empty `Tensor{}`.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const override;
  /// The observer is called on this thread, once each time a probed value is computed.
  void observe(const std::vector<Tensor>& inputs, const Observer& observer) const;
  std::string runtime() const override;

  /// The names and types of the outputs, and the shapes that the runtime inferred for those that are not scalars.
  std::vector<Value> outputs() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitwright
