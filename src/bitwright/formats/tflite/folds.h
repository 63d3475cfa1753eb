// What a converter may have left to do at run time, although it is constant. Both leave the graph untidy.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// Computes each TRANSPOSE and reshape of a float constant, so that the layer behind it has constant weights.
void fold_moved_constants(Graph& graph);

/// Folds each MUL and ADD of a constant per channel into the convolution before it.
void fold_into_convolutions(Graph& graph);

}  // namespace bitwright::tflite_format
