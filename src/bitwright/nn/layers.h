// The layers other than convolutions, and the container that chains them.
#pragma once

#include <functional>

#include "bitwright/nn/conv.h"

namespace bitwright::nn {

struct LinearOptions {
  bool bias = true;
  Initializer weight_init = init::xavier();
  Initializer bias_init = init::constant(0);
};

/// x * weight^T + bias over the last axis, with "weight" [out, in] and "bias" [out]. Emits Gemm, between two Reshapes
/// unless the input has two axes.
class Linear : public Cloneable<Linear> {
 public:
  Linear(int64_t in_features, int64_t out_features, const LinearOptions& options = {});
  Term apply(Trace& trace, Term x) override;
};

/// In training, zeroes each element with probability `rate`, and divides the rest by 1 - rate.
class Dropout : public Cloneable<Dropout> {
 public:
  explicit Dropout(float rate = 0.5F);
  Term apply(Trace& trace, Term x) override;

 private:
  float rate_;
};

struct BatchNormOptions {
  float epsilon = 1e-5F;
  /// The share of a batch in the running statistics. ONNX's attribute of this name is 1 minus it.
  float momentum = 0.1F;
};

/// Normalises axis 1 of an input with 2 to 4 axes. Has "weight" and "bias", and the buffers "running_mean" and
/// "running_var". Training emits training::batch_norm(), and moves the buffers towards the batch's mean and biased
/// variance. Evaluation emits BatchNormalization.
class BatchNorm : public Cloneable<BatchNorm> {
 public:
  explicit BatchNorm(int64_t channels, BatchNormOptions options = {});
  Term apply(Trace& trace, Term x) override;

 private:
  BatchNormOptions options_;
};

/// Feeds each child's outputs to the next. Those given here are named "0", "1" and so on.
class Sequential : public Cloneable<Sequential, Module> {
 public:
  explicit Sequential(const std::vector<ModulePtr>& modules = {});
  Terms forward(Trace& trace, const Terms& inputs) override;
};

/// A layer without parameters, from its formula.
class Lambda : public Cloneable<Lambda> {
 public:
  Lambda(std::string type, std::function<Term(Trace&, Term)> formula);
  Term apply(Trace& trace, Term x) override;

 private:
  std::function<Term(Trace&, Term)> formula_;
};

std::shared_ptr<Lambda> relu();
std::shared_ptr<Lambda> relu6();
std::shared_ptr<Lambda> softmax(int64_t axis = -1);
/// To [batch, everything else].
std::shared_ptr<Lambda> flatten();

struct PoolOptions {
  Size2 kernel{2, 2};
  /// The kernel's size unless it is given.
  std::optional<Size2> stride;
  Padding padding;
};

std::shared_ptr<Lambda> max_pool(const PoolOptions& options = {});
/// Padding counts as zeros.
std::shared_ptr<Lambda> average_pool(const PoolOptions& options = {});
/// To [batch, channels, 1, 1].
std::shared_ptr<Lambda> global_average_pool();

}  // namespace bitwright::nn
