#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/ir/graph.h"

namespace bitwright {

/// Turns what depends only on constants and on fixed shapes into constants, in every body of a normalised ONNX graph,
/// and infers shapes. Random ops, quantization, unknown ops, ops that make a large tensor from small ones and ops that
/// the runtime rejects stay as they are.
Graph fold_constants(Graph graph, const Workers& workers);

}  // namespace bitwright
