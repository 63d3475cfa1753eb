// Without samples, the gains of a norm still tell which of its channels are outliers.
#pragma once

#include "bitwright/ir/uses.h"
#include "bitwright/plan/dense_groups.h"

namespace bitwright {

/// The factors that smooth a group's input, for channels that have a large gain and small weights. None of them makes
/// a channel's weights larger than the typical channel's. Empty if there is little to gain.
std::vector<float> factors_from_gains(const Graph& graph, const Format& format, const Uses& uses,
                                      const DenseGroup& group);

}  // namespace bitwright
