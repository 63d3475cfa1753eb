#pragma once

#include "bitwright/plan/plan.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

/// How an activation's range is chosen. Constants always use their minimum and maximum.
struct RangeMethod {
  /// Auto is LeastError, except that the model's inputs keep their whole range: pixels already lie on a grid.
  enum class Kind : uint8_t { Auto, LeastError, MinMax, Percentile, MovingAverage };

  Kind kind = Kind::Auto;
  double percentile = 99.999;

  /// Ranges that were decided elsewhere, by quantizer. Empty ones, and those past the end, follow `kind`.
  std::vector<Range> given;

  bool needs_histograms() const { return kind != Kind::MinMax && kind != Kind::MovingAverage; }
};

/// Gives every quantizer its scales and zero points. `stats` must hold all of observed_values(). A weight's scale is
/// raised where its bias would otherwise leave too little of the accumulator.
Plan fit(Plan plan, const Graph& graph, const Stats& stats, const RangeMethod& method);

/// By quantizer: the range that fit() would find for the activations that it observes; empty if there are none.
std::vector<Range> observed_ranges(const Plan& plan, const Graph& graph, const Stats& stats, const RangeMethod& method);

/// The last part of fit(), to repeat after weights' scales or biases have changed.
void fit_biases(Plan& plan, const Graph& graph);

/// A warning for each observed value that was zero for every sample.
std::vector<std::string> dead_values(const Graph& graph, const Plan& plan, const Stats& stats);

/// The one scale of an observed quantizer whose activations have this range. It also covers its constants.
Encoding encoding_for(const Quantizer& quantizer, const Graph& graph, Range range);

}  // namespace bitwright
