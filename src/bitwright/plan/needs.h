// What calibration must observe for a plan. Each probe costs time, so nothing else is observed.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

/// A value's range and shape are always kept.
struct Need {
  bool histogram = false;
  bool columns = false;
  std::optional<int> channel_axis;        ///< For its extremes. A negative one counts from the last.
  std::map<std::string, Window> patches;  ///< By their key in Stats::patches.
};
using Needs = std::map<std::string, Need>;

/// Layers that read one value through the same window share their moments.
std::string patches_key(const Graph& graph, const Node& node, const Traits& traits);

/// What the stages after calibration will do.
struct Stages {
  bool histograms = false;
  bool smoothing = false;
  bool refining = false;  ///< Equalising, clipping and second-order rounding.
};

Needs needs_of(const Graph& graph, const Format& format, const Plan& plan, Stages stages);

/// The same for whatever plan may be made later.
Needs all_needs(const Graph& graph, const Format& format, bool refining);

/// The moments of the next layers whose weights' scales are not pinned yet, until they fill 1 GB. Layers over 16,384
/// weights wide get none.
Needs moment_needs(const Graph& graph, const Format& format, const Plan& plan);

/// The needs that `stats` does not meet.
Needs unmet(Needs needs, const Stats& stats);

}  // namespace bitwright
