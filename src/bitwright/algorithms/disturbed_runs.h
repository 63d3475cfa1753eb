// Running a float model with some of its values disturbed, to see how much of that reaches its outputs.
#pragma once

#include <map>

#include "bitwright/data/samples.h"
#include "bitwright/runtime/session.h"

namespace bitwright {

class DisturbedRuns {
 public:
  /// Called for each named value with that name's number. It may overwrite `result`, which starts as the values.
  using Disturb = std::function<void(size_t number, std::span<const float> values, std::span<float> result)>;
  /// A few rows of each float output.
  using Outputs = std::vector<std::vector<float>>;

  /// `view` is an ONNX graph.
  DisturbedRuns(const Graph& view, const std::map<std::string, size_t>& numbers);

  /// May be called from several threads at once.
  Outputs run(const Sample& sample, const Disturb& disturb) const;

 private:
  std::vector<ValueId> probes_;  ///< The named values, and then the outputs that are not among them.
  std::vector<size_t> numbers_;  ///< By named value.
  std::vector<bool> is_output_;  ///< By probe.
  std::optional<Session> session_;
};

/// The squared error relative to the signal, of the output where that is largest.
double worst_relative_error(const DisturbedRuns::Outputs& exact, const DisturbedRuns::Outputs& disturbed);

}  // namespace bitwright
