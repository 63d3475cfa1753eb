#pragma once

#include "bitwright/plan/plan.h"

namespace bitwright {

/// The node of a typed graph that changes how a value is held: it quantizes, dequantizes, requantizes or casts.
Node conversion(ValueId from, ValueId to);
bool is_conversion(const Node& node);

/// The typed graph (see Format) that a fitted plan describes. Each value is converted once per encoding and body,
/// equal constants that are quantized alike are stored once, and the bodies' inputs and outputs keep their ids.
Graph apply(Graph graph, const Plan& plan);

}  // namespace bitwright
