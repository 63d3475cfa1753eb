// A graph and its gradients, ready to run.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {
class Session;
}

namespace bitwright::training {

/// A float32 tensor over elements that the caller keeps alive, and leaves alone while a step reads them.
inline Tensor borrowed(const Shape& shape, std::span<const float> values) {
  return {DType::Float32, shape, Bytes{std::as_bytes(values), nullptr}};
}

class Step {
 public:
  struct Result {
    std::vector<Tensor> outputs;
    /// By parameter. No tensor where the loss does not depend on it.
    std::vector<Tensor> gradients;
  };

  /// `graph` is as differentiate() wants it, and `parameters` are among its inputs. With parameters, its first output
  /// is the loss. Without any, it only runs forward. Fixed input shapes make the gradients cheaper.
  ///
  /// One run uses `threads` threads, and gives the same bytes whatever their number as far as ONNX Runtime's own
  /// kernels do.
  Step(Graph graph, const std::vector<ValueId>& parameters, int threads = 1);

  /// Takes a tensor for each of the graph's inputs. May be called from several threads at once.
  Result run(const std::vector<Tensor>& inputs) const;

  /// See Derivative::stops.
  const std::vector<std::string>& stops() const { return stops_; }

 private:
  std::shared_ptr<Session> session_;
  size_t output_count_;
  std::vector<bool> reached_;
  std::vector<std::string> stops_;
};

}  // namespace bitwright::training
