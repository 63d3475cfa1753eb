#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// Readies a float graph for planning, with the same outputs: sparse and float16 constants become plain float32 ones,
/// clamps join the node before them, each LSTM gets its intermediate tensors, and each constant has one reader.
/// Ranges left over from training are dropped, as calibration measures them anew.
Graph prepare(Graph graph);

}  // namespace bitwright::tflite_format
