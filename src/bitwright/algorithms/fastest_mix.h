// Which parts of a model to leave in float, because the runtime is no faster with them quantized.
#pragma once

#include <functional>
#include <set>

#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"

namespace bitwright {

using NodeSet = std::set<NodeId>;

/// Sets of quantized nodes that are worth timing in float. Tables are in none: they are quantized for their size.
struct Regions {
  std::vector<NodeSet> stretches;  ///< At most 8, in running order. They hold each node once.
  std::vector<NodeSet> kinds;      ///< At most 4: layers of one op and precision, where there are others.
};

/// The first layer, which reads few channels, is a stretch of its own. The others have about as many layers each, and
/// end where few values are alive, so that a cut takes few conversions.
Regions regions_of(const Graph& graph, const Format& format, const std::vector<Decision>& decisions);

/// One measurement: the model's time with the nodes of `floats` in float, over its time with those of `rival` in float.
using Race = std::function<double(const NodeSet& floats, const NodeSet& rival)>;

/// Whether `ratio()` lies under `limit`. A close call is decided by two measurements of three.
bool is_under(double limit, const std::function<double()>& ratio);

/// The nodes to leave in float: as many as keep the model within 2 % of the fastest mix that was timed. It tries each
/// run of stretches from either end, each stretch and each kind in float, and then each stretch quantized again.
NodeSet fastest_mix(const Regions& regions, const Race& race);

}  // namespace bitwright
