// The second pass: the float and the quantized model side by side.
#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"

namespace bitwright {

/// `rounded` with each integer layer's bias moved by the mean error of its output, given all that was quantized and
/// corrected before it. `exact` is the same graph with the weights and biases that it had before rounding, and `plan`
/// is fitted. The result is the same on any number of threads.
Graph correct_biases(Graph rounded, const Graph& exact, const Plan& plan, const Format& format, const Samples& samples,
                     const Workers& workers);

}  // namespace bitwright
