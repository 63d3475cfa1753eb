// A few channels of a transformer's activations are far larger than the rest, and would take all of a shared range.
// Smoothing shrinks and centres them, and the weights and biases that read them make up for it.
#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/plan/dense_groups.h"

namespace bitwright {

/// A tidy graph with the same outputs, in which the inputs of the dense groups are smoothed. That is folded into the
/// norm or the layer before them where it can be, and otherwise takes a product of its own, if it gains enough.
/// `stats` become those of the new graph, as far as a plan for it reads them.
Graph smooth(Graph graph, const Format& format, const Plan& plan, Stats& stats, const Workers& workers);

/// The same without samples, for the dynamic layers whose outliers the gains of a norm give away.
Graph smooth_by_gains(Graph graph, const Format& format, const Plan& plan, const Workers& workers);

}  // namespace bitwright
