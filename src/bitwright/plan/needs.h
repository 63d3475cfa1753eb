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

/// `refining` adds what equalising, clipping and second-order rounding read. Moments are taken of layers up to 8,192
/// weights wide, until they fill 1 GB.
Needs needs_of(const Graph& graph, const Format& format, const Plan& plan, bool histograms, bool refining);

/// The same for whatever plan may be made later.
Needs all_needs(const Graph& graph, const Format& format, bool refining);

/// The needs that `stats` does not meet.
Needs unmet(Needs needs, const Stats& stats);

}  // namespace bitwright
