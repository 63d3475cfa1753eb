// A module and a loss, run forward and backward.
#pragma once

#include <functional>

#include "bitwright/nn/module.h"
#include "bitwright/nn/optimizer.h"

namespace bitwright::nn {

/// One number from the module's outputs and the batch's targets; see nn/losses.h.
using Loss = std::function<Term(Trace& trace, const Terms& outputs, const Terms& targets)>;

/// How many threads modules run on from now on. Zero, the default, means one per core.
void set_threads(int threads);

class Trainer {
 public:
  Trainer(ModulePtr module, Loss loss);
  /// For a module with one output, and batches with one target.
  Trainer(ModulePtr module, Term (*loss)(Trace&, Term output, Term target));

  /// Returns the loss, adds `weight` times its gradients to those of the trainable parameters, and updates the buffers.
  /// Throws, and changes nothing, if the loss or a gradient is not finite, or if no gradient reaches a parameter.
  float backward(const std::vector<Tensor>& inputs, const std::vector<Tensor>& targets, float weight = 1);

  /// backward(), and then the optimizer's step.
  float step(const std::vector<Tensor>& inputs, const std::vector<Tensor>& targets, Optimizer& optimizer);

  /// A line for each kind of node that has stopped a gradient so far.
  const std::vector<std::string>& stops() const { return stops_; }

 private:
  ModulePtr module_;
  Loss loss_;
  std::shared_ptr<Programs> programs_;
  std::vector<std::string> stops_;
};

}  // namespace bitwright::nn
