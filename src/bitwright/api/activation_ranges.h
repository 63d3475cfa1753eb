// Where the ranges of activations come from, when that is not the default calibration. Not installed.
#pragma once

#include "bitwright/api/planning.h"

namespace bitwright {

class ActivationRanges {
 public:
  /// Reads the recipe's table, and checks its names against the prepared graph.
  ActivationRanges(const Job& job, const Graph& graph, bool has_data);

  /// Whether the ranges that are not given are left to the runtime, so that nothing needs calibrating.
  bool at_run_time() const { return at_run_time_; }

  /// assign(), with the given ranges pinned. It changes the choices for the nodes around those that are left to the
  /// runtime.
  Plan assign(const Graph& graph, Choices& choices) const;

  /// Decides what rests on the statistics: the type of each activation, and ranges by entropy or for a table to save.
  /// Fills in `planned.table`, and adds its notes and warnings to `report`.
  void finish(Planned& planned, const Samples& samples, Report& report) const;

 private:
  void warn_of_unused(const Planned& planned, Report& report) const;

  const Job& job_;
  bool at_run_time_;
  RangeTable table_;
  std::vector<ValueId> values_;  ///< By row.
  std::map<ValueId, GivenRange> given_;
};

/// Throws now if the recipe's table could not be saved later, or would replace an input.
void require_table_saveable(const Job& job);

}  // namespace bitwright
