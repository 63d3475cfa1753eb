#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright {

/// Gives each reader of a float constant a value of its own, so that each can be quantized or changed in its own way.
/// The values share their elements.
Graph split_shared_constants(Graph graph);

}  // namespace bitwright
