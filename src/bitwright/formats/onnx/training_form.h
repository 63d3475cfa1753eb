#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// Readies a graph for having its constants changed. It has at least opset 13, and computes in float32. The constants
/// that an exporter stored once only because they were equal are apart again. Batch norms and dropouts stay, and are in
/// inference mode however they were exported, unless `dropout_is_meant`.
Graph for_training(Graph graph, bool dropout_is_meant = false);

/// Such a graph with float32 in place of its 16-bit inputs and outputs, which would ruin a gradient.
Graph with_float32_ends(Graph graph);

}  // namespace bitwright::onnx_format
