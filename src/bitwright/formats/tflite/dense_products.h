#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// Turns each BATCH_MATMUL with one constant matrix, on either side, into a FULLY_CONNECTED. Only that op has kernels
/// for a scale per channel, for blocks and for 4 bits.
///   x W  ->  FULLY_CONNECTED(x, W')        W x  ->  FULLY_CONNECTED(x', W)'
/// The result needs tidy().
void products_as_dense_layers(Graph& graph);

}  // namespace bitwright::tflite_format
