#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// The graph in at least `version` of the standard opset, with the same outputs, names and metadata. Ids change.
/// Throws, naming the node, when it cannot be converted.
Graph raise_opset(Graph graph, int64_t version);

}  // namespace bitwright::onnx_format
