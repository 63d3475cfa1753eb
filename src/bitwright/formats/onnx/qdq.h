// Between typed graphs (see Format) and QuantizeLinear / DequantizeLinear.
#pragma once

#include "bitwright/plan/target.h"

namespace bitwright::onnx_format {

/// Each node reads codes through one DequantizeLinear per value and body, and writes them through a QuantizeLinear.
Graph lower(Graph typed, const Target& target);

/// The reverse, for any tool's file. Conversions whose scale is computed at run time stay ordinary nodes.
Graph lift(Graph stored);

}  // namespace bitwright::onnx_format
