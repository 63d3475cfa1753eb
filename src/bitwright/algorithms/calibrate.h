#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/needs.h"

namespace bitwright {

/// Runs each sample once through `view`, an ONNX graph, side by side on all threads. No activation outlives its sample.
/// A value that `view` lacks counts as never reached. Throws, naming the sample and the value, on a NaN.
Stats calibrate(const Graph& view, const Samples& samples, const Needs& needs, const Workers& workers);

/// The values of a view that a run gives or computes, and whose names are wanted, in running order.
std::vector<ValueId> computed_values(const Graph& view, const std::function<bool(const std::string&)>& wanted);

}  // namespace bitwright
