#pragma once

#include "bitwright/ir/traits.h"

namespace bitwright::tflite_format {

/// The attribute of a node that clamps its own result.
inline constexpr std::string_view kFused = "fused_activation_function";

Traits traits(const Graph& graph, const Node& node);

bool is_quantized(const Graph& graph, const Node& node);

/// Whether a BATCH_MATMUL swaps the last two axes of this input before it multiplies.
bool is_adjoint(const Node& node, int input);

/// The code of the fused activation that does what this op does; 0 if there is none.
int64_t activation_code(const Node& node);

}  // namespace bitwright::tflite_format
