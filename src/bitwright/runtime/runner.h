#pragma once

#include <string>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright {

/// A model file loaded on the runtime that it is meant for. Each run uses one thread.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// Inputs and outputs are in the model's order and of the file's own types. May be called from several threads.
  virtual std::vector<Tensor> run(const std::vector<Tensor>& inputs) const = 0;

  /// "ONNX Runtime 1.24.2".
  virtual std::string runtime() const = 0;
};

}  // namespace bitwright
