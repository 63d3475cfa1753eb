// How closely, and how fast, one model follows another.
#pragma once

#include <memory>

#include "bitwright/data/samples.h"
#include "bitwright/report/report.h"
#include "bitwright/runtime/runner.h"

namespace bitwright {

/// A runner with its interface. An input or output with an encoding holds codes.
struct LoadedModel {
  std::string name;
  std::shared_ptr<const Runner> runner;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

/// Runs a sample that was read for `sample_inputs`, another model's inputs or this one's. It matches inputs by name, or
/// else by position, and converts them to this model's types and encodings. Outputs come back as real numbers.
std::vector<Tensor> run_real(const LoadedModel& model, const std::vector<Value>& sample_inputs, const Sample& sample);

/// For each output of `reference`, its place among those of `other`: by name, or else by position. Throws if it has
/// none.
std::vector<size_t> match_outputs(const LoadedModel& reference, const LoadedModel& other);

/// Adds a failure for each output that collapsed, and warnings for a lesser loss and for a result slower than float.
void judge(Report& report);

/// `model`'s time over `rival`'s: the median of pairs of runs, which holds steady while the machine's speed wanders.
double time_ratio(const LoadedModel& model, const LoadedModel& rival, const std::vector<Value>& sample_inputs,
                  const Sample& sample, const Workers& workers);

}  // namespace bitwright
