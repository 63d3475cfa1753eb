// Putting fake quantization into a traced graph.
#pragma once

#include "bitwright/nn/sites.h"
#include "bitwright/nn/trace.h"

namespace bitwright::nn {

/// The names of the buffer that holds a grid's range, and of the parameter that holds a learned step.
inline std::string range_name(const ActivationGrid& grid) { return grid.name + ".range"; }
inline std::string step_name(const ActivationGrid& grid) { return grid.name + ".log_step"; }
inline std::string step_name(const WeightSite& site) { return site.node + ".weight_log_step"; }

struct RangeRule {
  Tracking tracking = Tracking::MovingAverage;
  float momentum = 0;
};

/// `owner` has those buffers and parameters. With a `rule`, each run updates the ranges, and rounds by the new ones.
/// Without one they are fixed, and biases are rounded too, so that the graph computes what the exported file does.
Traced fake_quantized(Traced traced, const Sites& sites, const Module& owner, std::optional<RangeRule> rule);

}  // namespace bitwright::nn
