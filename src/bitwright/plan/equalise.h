// Activation equalisation. A tensor has one scale, so a channel with a small range gets few codes. Dividing that
// channel by a factor under 1, and multiplying the next layers' weights by it, gives it more and keeps the outputs.
#pragma once

#include "bitwright/plan/channel_map.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/stats.h"

namespace bitwright {

struct Equalisation {
  ChannelMap map;
  std::vector<float> factors;  ///< By group, at most 1.

  /// For each channel that a value's extremes tell apart. 1 where it is not scaled.
  std::vector<float> of_value(ValueId value, const ValueStats& seen) const;
  /// For each input channel of a layer.
  std::vector<float> of_inputs(const Node& node, const Traits& traits) const;
};

/// The factors that take each channel's extreme, with some headroom, to that of its tensor. They never take a value
/// past a clamp such as ReLU6 within the data's range, and beyond that range its codes saturate anyway.
Equalisation equalise(const Graph& graph, const Format& format, const Plan& plan, const Stats& stats);

}  // namespace bitwright
