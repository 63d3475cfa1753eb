#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// Spells each op that takes bare codes, such as QLinearConv, as its float op between DequantizeLinear and
/// QuantizeLinear, which lift() understands. Nodes and their outputs keep their names.
Graph as_qdq(Graph stored);

}  // namespace bitwright::onnx_format
