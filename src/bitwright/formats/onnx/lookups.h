#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// For each of the graph's feeds whose elements pick rows of a constant matrix, such as token ids do: by its name, how
/// many rows there are. The graph may be float, quantized or typed.
std::map<std::string, int64_t> table_rows(const Graph& graph);

}  // namespace bitwright::onnx_format
