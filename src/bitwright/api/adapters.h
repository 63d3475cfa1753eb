// Libraries that exist only for Python. The Python package hands them in, and the native program goes without.
#pragma once

#include <memory>

#include "bitwright/api/cluster.h"
#include "bitwright/data/hdf5.h"
#include "bitwright/data/tokenizer.h"
#include "bitwright/runtime/runner.h"

namespace bitwright {

struct Adapters {
  /// Loads a .tflite file, which must outlive the runner. Null if LiteRT is not installed. `name` stands for the model
  /// in messages. With `stateful`, a run leaves a state behind that only loading the model again clears.
  std::shared_ptr<const Runner> (*litert)(const Path& file, const std::string& name, bool stateful) = nullptr;
  Hdf5Opener hdf5 = nullptr;
  TokenizerOpener tokenizer = nullptr;
  /// Loads an .onnx file, which must outlive the runner. Null if OpenVINO is not installed.
  std::shared_ptr<const Runner> (*openvino)(const Path& file, const std::string& name) = nullptr;
  /// Joins a cluster. Each task takes `threads` cores, or for 0 all that a node has, and with `gpu` a GPU.
  std::shared_ptr<const Cluster> (*ray)(const std::string& address, int threads, bool gpu) = nullptr;
};

/// Call it before any command.
void use_adapters(const Adapters& adapters);

}  // namespace bitwright
