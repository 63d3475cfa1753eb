#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/needs.h"

namespace bitwright {

/// Runs each sample once through `view`, an ONNX graph, side by side on all threads. No activation outlives its sample.
/// A value that `view` lacks counts as never reached. Throws, naming the sample and the value, on a NaN.
Stats calibrate(const Graph& view, const Samples& samples, const Needs& needs, const Workers& workers);

}  // namespace bitwright
