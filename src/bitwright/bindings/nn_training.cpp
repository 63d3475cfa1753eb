// Losses, optimizers, schedules and the trainer.
#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bitwright/bindings/nn.h"
#include "bitwright/nn/losses.h"
#include "bitwright/nn/trainer.h"

namespace bitwright::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using Parameters = std::vector<nn::ParameterPtr>;

/// A loss as a module, whose inputs are all its operands.
class Formula : public nn::Cloneable<Formula, nn::Module> {
 public:
  Formula(const char* name, std::function<nn::Term(nn::Trace&, const nn::Terms&)> loss)
      : Cloneable(name), loss_(std::move(loss)) {}
  nn::Terms forward(nn::Trace& trace, const nn::Terms& inputs) override { return {loss_(trace, inputs)}; }

  /// A term from terms, and a number from arrays.
  nb::object operator()(const nb::tuple& operands) {
    if (Tracing::is_on()) return unpacked(Tracing::tuple_of(forward(Tracing::trace(), Tracing::terms_of(operands))));
    const std::vector<Tensor> inputs = tensors_of(operands);
    float loss = 0;
    {
      const nb::gil_scoped_release released;
      loss = run(inputs)[0].values<float>()[0];
    }
    return nb::float_(loss);
  }

 private:
  std::function<nn::Term(nn::Trace&, const nn::Terms&)> loss_;
};

void add_losses(nb::module_& module) {
  const auto add = [&](const char* name, auto* loss, const char* first, const char* second, const char* doc) {
    const auto call = [=](nb::handle output, nb::handle target) {
      return Formula(name, [=](nn::Trace& trace, const nn::Terms& x) { return loss(trace, x[0], x[1]); })(
          nb::make_tuple(output, target));
    };
    module.def(name, call, nb::arg(first), nb::arg(second), doc);
  };
  add("cross_entropy", &nn::cross_entropy, "logits", "target",
      "-target * log(softmax(logits)); the target may be class labels.");
  add("log_loss", &nn::log_loss, "probabilities", "target",
      "-target * log(probabilities); the target may be class labels.");
  add("kl_divergence", &nn::kl_divergence, "p", "q", "p * (log(p) - log(q)).");
  add("mse", &nn::mse, "output", "target", "(output - target) ** 2, summed over axis 1 and averaged over the others.");
  add("mae", &nn::mae, "output", "target", "abs(output - target), summed over axis 1 and averaged over the others.");
  add("hinge", &nn::hinge, "output", "target", "max(0, 1 - output * target), for targets of -1 and 1.");

  const auto distil = [](nb::handle student, nb::handle teacher, nb::handle labels, float temperature, float alpha,
                         bool reverse) {
    Formula formula("distillation", [=](nn::Trace& trace, const nn::Terms& x) {
      return nn::distillation(trace, x[0], x[1], x.size() > 2 ? x[2] : nn::Term{}, {temperature, alpha, reverse});
    });
    return formula(labels.is_none() ? nb::make_tuple(student, teacher) : nb::make_tuple(student, teacher, labels));
  };
  const nn::Distillation usual;
  module.def("distillation", distil, "student"_a, "teacher"_a, "labels"_a = nb::none(), nb::kw_only(),
             "temperature"_a = usual.temperature, "alpha"_a = usual.alpha, "reverse"_a = usual.reverse,
             "Matches the teacher's softened logits, and with a share of 1 - alpha the labels.");
}

void add_optimizers(nb::module_& module) {
  nb::module_ schedule =
      module.def_submodule("schedule", "Each gives a function from a step's number to a factor on the rate.");
  schedule.def("inverse", &nn::schedule::inverse, "gamma"_a, "power"_a);
  schedule.def("exponential", &nn::schedule::exponential, "gamma"_a);
  schedule.def("multi_step", &nn::schedule::multi_step, "milestones"_a, "gamma"_a = 0.1);

  nb::class_<nn::Optimizer>(module, "Optimizer")
      .def("step", &nn::Optimizer::step, nb::call_guard<nb::gil_scoped_release>(),
           "Moves the parameters, and clears their gradients.")
      .def("zero_grad", &nn::Optimizer::clear_gradients)
      .def_prop_ro("steps", &nn::Optimizer::steps)
      .def_prop_rw("lr", &nn::Optimizer::learning_rate, &nn::Optimizer::set_learning_rate,
                   "Before the schedule's factor.")
      .def_prop_ro("scheduled_lr", &nn::Optimizer::scheduled_rate, "The rate of the next step.");

  const auto listed = [](const nb::iterable& given) {
    Parameters parameters;
    if (!nb::try_cast(nb::list(given), parameters))
      throw nb::type_error("an optimizer takes parameters, such as model.parameters()");
    return parameters;
  };
  const nn::SgdOptions sgd;
  nb::class_<nn::Sgd, nn::Optimizer>(module, "SGD")
      .def(
          "__init__",
          [=](nn::Sgd* self, const nb::iterable& parameters, float rate, float momentum, float l2, float l1,
              const nn::Schedule& factor) { new (self) nn::Sgd(listed(parameters), {rate, momentum, l2, l1, factor}); },
          "params"_a, "lr"_a = sgd.learning_rate, "momentum"_a = sgd.momentum, nb::kw_only(),
          "weight_decay"_a = sgd.weight_decay, "l1_decay"_a = sgd.l1_decay, "schedule"_a = nb::none());
  const nn::AdamOptions adam;
  nb::class_<nn::Adam, nn::Optimizer>(module, "Adam")
      .def(
          "__init__",
          [=](nn::Adam* self, const nb::iterable& parameters, float rate, std::pair<float, float> betas, float epsilon,
              float l2, float l1, const nn::Schedule& factor) {
            new (self) nn::Adam(listed(parameters), {rate, betas.first, betas.second, epsilon, l2, l1, factor});
          },
          "params"_a, "lr"_a = adam.learning_rate, "betas"_a = std::pair(adam.beta1, adam.beta2),
          "eps"_a = adam.epsilon, nb::kw_only(), "weight_decay"_a = adam.weight_decay, "l1_decay"_a = adam.l1_decay,
          "schedule"_a = nb::none());
}

/// The caller keeps `loss` alive, where Python's collector can see it.
void init_trainer(nn::Trainer* self, const nn::ModulePtr& model, nb::handle loss) {
  new (self) nn::Trainer(model, [loss](nn::Trace& trace, const nn::Terms& outputs, const nn::Terms& targets) {
    const nb::gil_scoped_acquire acquired;
    const Tracing tracing(trace);
    return Tracing::term_of(loss(*Tracing::tuple_of(outputs), *Tracing::tuple_of(targets)));
  });
}

float backward(nn::Trainer& self, const nb::tuple& inputs, const nb::tuple& targets, float weight) {
  const std::vector<Tensor> input_tensors = tensors_of(inputs);
  const std::vector<Tensor> target_tensors = tensors_of(targets);
  const nb::gil_scoped_release released;
  return self.backward(input_tensors, target_tensors, weight);
}

}  // namespace

void add_nn_training(nb::module_& module) {
  add_losses(module);
  add_optimizers(module);
  module.def("set_threads", &nn::set_threads, "threads"_a, "Zero, the default, means one per core.");
  nb::class_<nn::Trainer>(module, "Trainer")
      .def("__init__", &init_trainer)
      .def("backward", &backward)
      .def_prop_ro("stops", &nn::Trainer::stops);
}

}  // namespace bitwright::python
