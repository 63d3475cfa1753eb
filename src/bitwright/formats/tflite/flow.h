#pragma once

#include "bitwright/ir/flow.h"

namespace bitwright::tflite_format {

/// For a prepared graph.
Flow flow(const Graph& graph, const Node& node, const ShapeOf& shape_of);

}  // namespace bitwright::tflite_format
