#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// The graph without the nodes of domains that ONNX Runtime does not have, all that follows from them, and the outputs
/// that go with them. An If or Loop that holds such a node goes as a whole. The computed values that the dropped nodes
/// read become outputs, after those that remain. All inputs stay, and ids stay valid.
Graph runnable_part(Graph graph);

}  // namespace bitwright::onnx_format
