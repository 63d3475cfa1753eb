// Which channels of a graph must be scaled together for its outputs to stay the same.
#pragma once

#include <span>
#include <vector>

#include "bitwright/ir/flow.h"
#include "bitwright/plan/format.h"

namespace bitwright {

/// A group starts at output channels of layers, passes through ops that commute with a positive scale, and ends at
/// input channels of layers. Channels that are added together are in one group.
struct ChannelMap {
  /// By value: the group of each element, as int32 with the value's rank and size 1 along the axes on which it does not
  /// vary. kNone marks an element that cannot be scaled, and no tensor a value with only such elements. Of the
  /// constants, only those that meet a group in a sum have labels.
  std::vector<Tensor> labels;
  int32_t groups = 0;
  /// What of_inputs() gives, by the layer's output. A layer may rearrange its input, so `labels` cannot tell.
  std::map<ValueId, std::vector<int32_t>> layer_inputs;

  /// The group at each of the `size` indices of an axis; nothing if the groups also vary along another.
  std::optional<std::vector<int32_t>> along(ValueId value, int axis, int64_t size) const;
  /// For a layer: the group of each input channel, in the order of its Window.
  std::vector<int32_t> of_inputs(const Node& node, const Traits& traits) const;
};

/// The values whose shapes map_channels() may ask for and the graph does not fix.
std::vector<ValueId> shapes_wanted(const Graph& graph, const Format& format);

/// No group touches a node that is `fixed`. A clamp with a limit other than zero lets groups pass, so the caller must
/// fix its node, or keep the scaled values within that limit.
ChannelMap map_channels(const Graph& graph, const Format& format, const ShapeOf& shape_of,
                        const std::vector<bool>& fixed);

/// The graph in which each group's elements are divided by its factor. Only constants' data changes.
Graph rescaled(Graph graph, const Format& format, const ChannelMap& map, std::span<const float> factors);

/// Each channel's factor, given its group; 1 where it has none.
std::vector<float> factors_of(std::span<const int32_t> groups, std::span<const float> factors);

}  // namespace bitwright
