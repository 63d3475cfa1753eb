#pragma once

#include "bitwright/data/samples.h"
#include "bitwright/plan/needs.h"
#include "bitwright/runtime/device.h"

namespace bitwright {

/// Where some samples lie in a longer run of them. The patches that a sample gives depend on that.
struct Part {
  size_t first = 0;
  size_t total = 0;  ///< 0 if they are all there are.
};

/// Runs each sample once through `view`, an ONNX graph, side by side on all threads. No activation outlives its sample.
/// A value that `view` lacks counts as never reached. Throws, naming the sample and the value, on a NaN.
Stats calibrate(const Graph& view, const Samples& samples, const Needs& needs, const Workers& workers,
                Device device = Device::Cpu, Part part = {});

/// The values of a view that a run gives or computes, and whose names are wanted, in running order.
std::vector<ValueId> computed_values(const Graph& view, const std::function<bool(const std::string&)>& wanted);

}  // namespace bitwright
