#pragma once

#include "bitwright/ir/traits.h"

namespace bitwright::onnx_format {

/// For opset 13 and later.
Traits traits(const Graph& graph, const Node& node);

bool is_quantized(const Graph& graph, const Node& node);

}  // namespace bitwright::onnx_format
