#include "bitwright/nn/optimizer.h"

#include <algorithm>
#include <set>

#include "bitwright/base/text.h"
#include "bitwright/nn/checks.h"

namespace bitwright::nn {

namespace schedule {

Schedule inverse(double gamma, double power) {
  require_within("inverse: gamma", gamma, 0);
  require_within("inverse: the power", power, 0);
  return [=](int64_t steps) { return std::pow(1 + gamma * static_cast<double>(steps), -power); };
}

Schedule exponential(double gamma) {
  require_within("exponential: gamma", gamma, 0);
  return [=](int64_t steps) { return std::pow(gamma, steps); };
}

Schedule multi_step(std::vector<int64_t> milestones, double gamma) {
  require_within("multi_step: gamma", gamma, 0);
  std::ranges::sort(milestones);
  return
      [=](int64_t steps) { return std::pow(gamma, std::ranges::upper_bound(milestones, steps) - milestones.begin()); };
}

}  // namespace schedule

Optimizer::Optimizer(const std::vector<ParameterPtr>& parameters, const Descent& descent, Schedule schedule)
    : descent_(descent), schedule_(std::move(schedule)) {
  set_learning_rate(descent.rate);
  require_within("the momentum", descent.momentum, 0, 1);
  require_within("the L1 decay", descent.l1, 0);
  require_within("the weight decay", descent.l2, 0);
  std::set<ParameterPtr> seen;
  for (const ParameterPtr& parameter : parameters) {
    if (parameter && seen.insert(parameter).second) parameters_.emplace_back(parameter, Momenta{});
  }
  if (parameters_.empty()) throw usage_error("the optimizer was given no parameters");
}

void Optimizer::set_learning_rate(float rate) {
  require_within("the learning rate", rate, 0);
  descent_.rate = rate;
}

float Optimizer::scheduled_rate() const {
  const auto rate = static_cast<float>(descent_.rate * (schedule_ ? schedule_(steps_) : 1));
  require_within("the scheduled learning rate", rate, 0);
  return rate;
}

void Optimizer::step() {
  if (std::ranges::none_of(parameters_, [](const auto& entry) { return static_cast<bool>(entry.first->gradient()); })) {
    throw usage_error("none of the optimizer's parameters has a gradient; call backward() on their module first");
  }
  Descent descent = descent_;
  descent.rate = scheduled_rate();
  for (auto& [parameter, momenta] : parameters_) {
    if (!parameter->trainable() || !parameter->gradient()) continue;
    descend(parameter->values(), parameter->gradient().values<float>(), descent, momenta);
  }
  clear_gradients();
  ++steps_;
}

void Optimizer::clear_gradients() {
  for (const auto& [parameter, momenta] : parameters_) parameter->clear_gradient();
}

Sgd::Sgd(const std::vector<ParameterPtr>& parameters, const SgdOptions& options)
    : Optimizer(parameters,
                {.kind = Descent::Kind::Sgd,
                 .rate = options.learning_rate,
                 .momentum = options.momentum,
                 .l1 = options.l1_decay,
                 .l2 = options.weight_decay},
                options.schedule) {}

Adam::Adam(const std::vector<ParameterPtr>& parameters, const AdamOptions& options)
    : Optimizer(parameters,
                {Descent::Kind::Adam, options.learning_rate, options.beta1, options.beta2, options.epsilon,
                 options.l1_decay, options.weight_decay},
                options.schedule) {
  for (const float beta : {options.beta1, options.beta2}) {
    if (!(beta >= 0 && beta < 1)) throw usage_error("Adam's betas must be at least 0 and below 1, not {}", beta);
  }
  require_within("Adam's epsilon", options.epsilon, 1e-30);
}

}  // namespace bitwright::nn
