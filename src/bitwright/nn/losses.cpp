#include "bitwright/nn/losses.h"

#include <algorithm>
#include <numeric>

#include "bitwright/base/text.h"
#include "bitwright/nn/checks.h"
#include "bitwright/train/ops.h"

namespace bitwright::nn {
namespace {

using training::op;

Term guarded_log(Term x) { return op("Log", {op("Clip", {x, x.scalar(1e-12F)})}); }

Term log_softmax(Term logits) { return op("LogSoftmax", {logits}, {{"axis", int64_t{1}}}); }

/// A class that is masked with a logit of minus infinity has a probability of zero, and adds nothing.
Term weighted(Term probabilities, Term logarithms) {
  const Term zero = probabilities.scalar(0);
  return probabilities * op("Where", {op("Equal", {probabilities, zero}), zero, logarithms});
}

/// The mean over all axes but that of the classes, and the sum over that one, if `output` has it.
Term reduced(Term losses, Term output) {
  return training::mean(output.rank() == 0 || output.rank() == 1 ? losses : training::sum(losses, {1}));
}

bool agree(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x < 0 || y < 0; });
}

/// `target` as float32. Broadcasting it would give a loss that looks right and is not.
Term matching(Trace& trace, Term output, Term target) {
  const Value computed = trace.describe(output);
  const Value given = trace.describe(target);
  if (computed.shape && given.shape && !agree(sizes_of(*computed.shape), sizes_of(*given.shape))) {
    throw error("the loss's target has shape {}, but the output has {}", to_text(*given.shape),
                to_text(*computed.shape));
  }
  return as_float32(trace, target);
}

/// `target` as probabilities in the output's shape.
Term distribution(Trace& trace, Term output, Term target) {
  const Value computed = trace.describe(output);
  const Value given = trace.describe(target);
  if (computed.rank() == 0 || computed.rank() == 1) {
    throw error("this loss takes an output of shape [batch,classes], not {}", to_text(*computed.shape));
  }
  if (!computed.shape || !given.shape || given.rank() != computed.rank() - 1) return matching(trace, output, target);

  Shape sizes = sizes_of(*computed.shape);
  const int64_t classes = sizes[1];
  sizes.erase(sizes.begin() + 1);
  if (!is_integer(given.dtype)) throw error("class labels must be integers, not {}", to_text(given.dtype));
  if (classes < 0) throw error("class labels need an output with a fixed number of classes");
  if (!agree(sizes, sizes_of(*given.shape))) {
    throw error("the labels have shape {}, but an output of shape {} needs {}", to_text(*given.shape),
                to_text(*computed.shape), to_text(to_dims(sizes)));
  }
  std::vector<int64_t> all(classes);
  std::iota(all.begin(), all.end(), 0);
  Shape column(computed.rank() - 1, 1);
  column[0] = classes;
  const Term labels = op("Unsqueeze", {cast(target, DType::Int64), target.integers({1})});
  const Term one_hot = cast(op("Equal", {labels, target.constant({column, std::move(all)})}), DType::Float32);
  trace.require(op("Greater", {training::sum(one_hot, {1}), target.scalar(0)}),
                fmt::format("a label is not from 0 to {}, though the output has {} classes", classes - 1, classes));
  return one_hot;
}

}  // namespace

Term cross_entropy(Trace& trace, Term logits, Term target) {
  logits = as_float32(trace, logits);
  const Term wanted = distribution(trace, logits, target);
  return -reduced(weighted(wanted, log_softmax(logits)), logits);
}

Term log_loss(Trace& trace, Term probabilities, Term target) {
  probabilities = as_float32(trace, probabilities);
  const Term wanted = distribution(trace, probabilities, target);
  return -reduced(wanted * guarded_log(probabilities), probabilities);
}

Term kl_divergence(Trace& trace, Term p, Term q) {
  p = as_float32(trace, p);
  const Term log_q = guarded_log(distribution(trace, p, q));
  return reduced(p * (guarded_log(p) - log_q), p);
}

Term mse(Trace& trace, Term output, Term target) {
  output = as_float32(trace, output);
  const Term difference = output - matching(trace, output, target);
  return reduced(difference * difference, output);
}

Term mae(Trace& trace, Term output, Term target) {
  output = as_float32(trace, output);
  const Term difference = output - matching(trace, output, target);
  return reduced(op("Abs", {difference}), output);
}

Term hinge(Trace& trace, Term output, Term target) {
  output = as_float32(trace, output);
  const Term margin = output * matching(trace, output, target);
  return reduced(op("Relu", {1 - margin}), output);
}

Term distillation(Trace& trace, Term student, Term teacher, Term labels, const Distillation& options) {
  require_within("distillation: the temperature", options.temperature, 1e-3, 1e3);
  require_within("distillation: alpha", options.alpha, 0, 1);
  student = as_float32(trace, student);
  const float temperature = options.temperature;
  Term log_p = log_softmax(training::detach(matching(trace, student, teacher)) / temperature);
  Term log_q = log_softmax(student / temperature);
  if (options.reverse) std::swap(log_p, log_q);
  const Term soft = temperature * temperature * reduced(weighted(op("Exp", {log_p}), log_p - log_q), student);
  if (!labels) return soft;
  const Term hard = cross_entropy(trace, student, labels);
  return options.alpha * soft + (1 - options.alpha) * hard;
}

}  // namespace bitwright::nn
