// What quantize() and calibrate() start from. Not installed.
#pragma once

#include "bitwright/api/models.h"
#include "bitwright/plan/choices.h"
#include "bitwright/plan/fit.h"

namespace bitwright {

struct Job {
  Recipe recipe;  ///< With its precision filled in.
  Workers workers;
  OpenModel model;          ///< With the recipe's input shapes and outputs.
  std::vector<Path> files;  ///< The model's own, which nothing may replace.
  Target target;
  Report report;                           ///< Stages add their notes and warnings as they go.
  Recipe replay;                           ///< The user's recipe, to which a search adds what it chose.
  bool learned = false;                    ///< The model has scales of its own, which are kept.
  Device device = Device::Cpu;             ///< Of calibration.
  std::shared_ptr<const Cluster> cluster;  ///< Null on one machine.

  const Format& format() const { return *model.format; }
  const Graph& original() const { return model.stored.graph; }
};

/// Checks all that can be checked before the work starts. Without `takes_learned` the model must be all float.
Job open_job(const Model& model, const Recipe& recipe, bool has_data, const Monitor& monitor,
             bool takes_learned = false);
/// The same for a valid recipe.
Job job_for(OpenModel model, const Recipe& recipe, bool has_data, const Monitor& monitor, bool takes_learned = false);

/// Throws if the model is quantized already.
void require_float(const OpenModel& model);

/// Every precision that the recipe names.
std::vector<const Precision*> named_precisions(const Job& job);

/// The lowest ONNX opset that expresses the recipe.
int64_t opset_for(const Job& job);

/// The float graph that the plan is made for.
Graph prepare(Job& job);

Choices choices_for(const Job& job, const Graph& graph);
RangeMethod range_method(const Recipe& recipe);

/// The recipe's statistics files, merged. Throws if one is of another model.
Stats stored_stats(const Job& job);

/// Throws now if a report could not be written later, or would replace one of `inputs`.
void require_reportable(const Recipe& recipe, const std::vector<Path>& inputs);

/// Writes the recipe's report files, and then throws Rejected if the report has failures that the recipe does not keep.
void conclude(Report& report, const Recipe& recipe);

}  // namespace bitwright
