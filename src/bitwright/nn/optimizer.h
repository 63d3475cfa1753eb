// Moving parameters against their gradients.
#pragma once

#include <functional>
#include <vector>

#include "bitwright/nn/parameter.h"
#include "bitwright/numerics/descent.h"

namespace bitwright::nn {

/// The factor on the learning rate after a number of steps.
using Schedule = std::function<double(int64_t steps)>;

namespace schedule {

/// (1 + gamma * steps)^-power.
Schedule inverse(double gamma, double power);
/// gamma^steps.
Schedule exponential(double gamma);
/// Another factor of `gamma` from each milestone on.
Schedule multi_step(std::vector<int64_t> milestones, double gamma = 0.1);

}  // namespace schedule

/// The formulas are in numerics/descent.h.
struct SgdOptions {
  float learning_rate = 0.001F;
  float momentum = 0;
  float weight_decay = 0;
  float l1_decay = 0;
  Schedule schedule;
};

struct AdamOptions {
  float learning_rate = 0.001F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0;
  float l1_decay = 0;
  Schedule schedule;
};

class Optimizer {
 public:
  /// Moves each trainable parameter that has a gradient, and clears the gradients.
  void step();
  void clear_gradients();

  int64_t steps() const { return steps_; }
  /// Before the schedule's factor.
  float learning_rate() const { return descent_.rate; }
  void set_learning_rate(float rate);
  /// The rate of the next step.
  float scheduled_rate() const;

 protected:
  Optimizer(const std::vector<ParameterPtr>& parameters, const Descent& descent, Schedule schedule);

 private:
  std::vector<std::pair<ParameterPtr, Momenta>> parameters_;
  Descent descent_;
  Schedule schedule_;
  int64_t steps_ = 0;
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(const std::vector<ParameterPtr>& parameters, const SgdOptions& options = {});
};

class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<ParameterPtr>& parameters, const AdamOptions& options = {});
};

}  // namespace bitwright::nn
