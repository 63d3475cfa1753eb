// Between typed graphs (see Format) and the ops that files hold.
#pragma once

#include "bitwright/plan/target.h"

namespace bitwright::onnx_format {

/// Each node reads codes through one DequantizeLinear per value and body, and writes them through a QuantizeLinear.
/// Dynamic layers, weight-only layers and tables get the ops that the target runs fastest: see docs/targets.md.
Graph lower(Graph typed, const Target& target);

/// The reverse, for any tool's file. What it does not recognise stays ordinary nodes.
Graph lift(Graph stored);

}  // namespace bitwright::onnx_format
