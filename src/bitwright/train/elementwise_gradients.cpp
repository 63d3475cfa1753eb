#include "bitwright/train/gradient_rules.h"

namespace bitwright::training {
namespace {

/// Of an op that broadcasts, given the gradients in the shape of its output.
Gradients summed_to_inputs(const Backward& n, Gradients gradients) {
  for (size_t i = 0; i < gradients.size(); ++i) gradients[i] = sum_to(gradients[i], n.x(i), n.y());
  return gradients;
}

Gradients identity(const Backward& n) { return {n.dy()}; }
Gradients add(const Backward& n) { return summed_to_inputs(n, {n.dy(), n.dy()}); }
Gradients subtract(const Backward& n) { return summed_to_inputs(n, {n.dy(), -n.dy()}); }
Gradients multiply(const Backward& n) { return summed_to_inputs(n, {n.dy() * n.x(1), n.dy() * n.x(0)}); }

}  // namespace

Rules elementwise_rules() { return {{"Identity", identity}, {"Add", add}, {"Sub", subtract}, {"Mul", multiply}}; }

}  // namespace bitwright::training
