// A file of a few bytes can ask a runtime for any amount of memory.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

inline constexpr int64_t kMostAxes = 64;

/// The input whose elements are the sizes of the op's result; -1 if it has none.
int shape_operand(std::string_view op);

/// Throws, naming `model`, if the shapes that `graph` has ask for a huge tensor or for too many axes.
void require_modest_sizes(const Graph& graph, const std::string& model);

}  // namespace bitwright::onnx_format
