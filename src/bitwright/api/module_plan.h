// The ordinary plan for a module's model, and its place in the module's graph. Not installed.
#pragma once

#include "bitwright/api/job.h"
#include "bitwright/api/modules.h"
#include "bitwright/nn/sites.h"

namespace bitwright::nn {

struct ModulePlan {
  Job job;
  Graph graph;  ///< Prepared, so with its batch norms folded.
  Plan plan;    ///< Without scales.
  Sites sites;
};

/// For the present values of the parameters. Other values give the same sites.
ModulePlan plan_module(Module& module, const std::vector<Value>& inputs, const Quantization& options);

/// The weights that a site stands for, as the plan has them.
const Tensor& planned_weight(const ModulePlan& planned, const WeightSite& site);

/// The checked file's graph, with the scales that follow from the ranges and steps that `owner` holds.
Graph lower_module(ModulePlan& planned, const Module& owner);

}  // namespace bitwright::nn
