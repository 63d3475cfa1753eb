#include "bitwright/nn/trainer.h"

#include <algorithm>
#include <cmath>

#include "bitwright/base/text.h"
#include "bitwright/nn/checks.h"
#include "bitwright/nn/programs.h"
#include "bitwright/numerics/finite.h"

namespace bitwright::nn {
namespace {

Term checked_loss(Trace& trace, Term loss) {
  if (!loss) throw usage_error("the loss function returned no term");
  if (const DType type = trace.describe(loss).dtype; type != DType::Unknown && !is_float(type)) {
    throw error("the loss is {}, which has no gradient; compute it in floats", to_text(type));
  }
  return as_float32(trace, loss);
}

/// Returns the loss.
float require_usable(const Program::Result& result, const Module& module, const std::vector<std::string>& stops) {
  const Tensor& losses = result.outputs[1];
  if (losses.size() != 1) {
    throw error("the loss has shape {}, and must be one number; take its mean", to_text(losses.shape()));
  }
  const float loss = losses.values<float>()[0];
  if (!std::isfinite(loss)) {
    throw error("the loss is {}, so this batch was not used; check the data, or lower the learning rate",
                std::isnan(loss) ? "NaN" : "infinite");
  }
  if (result.gradients.empty()) {
    throw error("no gradient reaches a trainable parameter: {}",
                stops.empty() ? "the loss does not depend on one, or only through detach()" : join_some(stops));
  }
  for (const auto& [parameter, gradient] : result.gradients) {
    if (all_finite(gradient)) continue;
    const Named<ParameterPtr> all = module.state();
    throw error(
        "the gradient of '{}' holds NaN or infinity, so this batch was not used; look for a root, a logarithm or a "
        "division at zero",
        std::ranges::find(all, parameter, &Named<ParameterPtr>::value_type::second)->first);
  }
  return loss;
}

}  // namespace

Trainer::Trainer(ModulePtr module, Loss loss)
    : module_(std::move(module)), loss_(std::move(loss)), programs_(std::make_shared<Programs>(true)) {
  if (!module_ || !loss_) throw usage_error("a trainer needs a module and a loss");
}

Trainer::Trainer(ModulePtr module, Term (*loss)(Trace&, Term, Term))
    : Trainer(std::move(module), [loss](Trace& trace, const Terms& outputs, const Terms& targets) {
        if (outputs.size() != 1 || targets.size() != 1) {
          throw usage_error("the loss takes 1 output and 1 target, not {} and {}", outputs.size(), targets.size());
        }
        return loss(trace, outputs[0], targets[0]);
      }) {}

float Trainer::backward(const std::vector<Tensor>& inputs, const std::vector<Tensor>& targets, float weight) {
  if (!std::isfinite(weight)) throw usage_error("a batch's weight must be finite, not {}", weight);
  if (std::ranges::none_of(inputs, &Tensor::size)) throw error("the batch is empty");
  // The weight is fed as the last target, so that the gradients come out scaled.
  std::vector<Tensor> fed = inputs;
  fed.insert(fed.end(), targets.begin(), targets.end());
  fed.push_back(Tensor::scalar(weight));
  const auto emit = [&](Trace& trace, const Terms& terms) -> Terms {
    const auto first_target = terms.begin() + static_cast<ptrdiff_t>(inputs.size());
    const Terms outputs = trace.call(*module_, Terms(terms.begin(), first_target));
    const Term loss = checked_loss(trace, loss_(trace, outputs, Terms(first_target, terms.end() - 1)));
    return {loss * terms.back(), loss};
  };
  const std::shared_ptr<const Program> program = programs_->find(*module_, fed, targets.size() + 1, emit);
  for (const std::string& line : program->stops()) {
    if (std::ranges::count(stops_, printable(line)) == 0) stops_.push_back(printable(line));
  }

  const Program::Result result = program->run(fed);
  const float loss = require_usable(result, *module_, program->stops());
  program->update_buffers(result);
  for (const auto& [parameter, gradient] : result.gradients) parameter->add_gradient(gradient);
  return loss;
}

float Trainer::step(const std::vector<Tensor>& inputs, const std::vector<Tensor>& targets, Optimizer& optimizer) {
  const float loss = backward(inputs, targets);
  optimizer.step();
  return loss;
}

}  // namespace bitwright::nn
