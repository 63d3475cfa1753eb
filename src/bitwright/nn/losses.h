// Losses. Axis 1 holds the classes: each loss sums over it, and takes the mean over the other axes.
//
// A target has the output's shape. Where it stands for probabilities it may instead hold integer class labels, without
// axis 1; a label that is no class is an error.
#pragma once

#include "bitwright/nn/trace.h"

namespace bitwright::nn {

/// -target * log(softmax(logits)).
Term cross_entropy(Trace& trace, Term logits, Term target);
/// -target * log(probabilities). Here and below, a probability under 1e-12 counts as that inside a logarithm.
Term log_loss(Trace& trace, Term probabilities, Term target);
/// p * (log(p) - log(q)).
Term kl_divergence(Trace& trace, Term p, Term q);
/// (output - target)^2.
Term mse(Trace& trace, Term output, Term target);
/// abs(output - target).
Term mae(Trace& trace, Term output, Term target);
/// max(0, 1 - output * target), for targets of -1 and 1.
Term hinge(Trace& trace, Term output, Term target);

struct Distillation {
  float temperature = 4;
  /// The teacher's share of the loss.
  float alpha = 0.9F;
  /// Takes KL(student, teacher) instead.
  bool reverse = false;
};

/// alpha * T^2 * KL(softmax(teacher / T), softmax(student / T)) + (1 - alpha) * cross_entropy(student, labels), on
/// logits (Hinton et al. 2015). Without labels, alpha is 1.
Term distillation(Trace& trace, Term student, Term teacher, Term labels = {}, const Distillation& options = {});

}  // namespace bitwright::nn
