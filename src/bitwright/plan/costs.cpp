#include "bitwright/plan/costs.h"

namespace bitwright {

double Costs::time(const Precision& precision, bool is_dense) const {
  if (is_dense && dense.contains(precision.name)) return dense.at(precision.name);
  if (nodes.contains(precision.name)) return nodes.at(precision.name);
  if (precision.activations) return precision.activations->bits > 8 ? 1.5 : 0.3;
  if (precision.dynamic) return 0.35;
  return precision.computes ? 0.5 : 1;
}

}  // namespace bitwright
