#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// Readies a float graph for planning, with the same outputs: sparse and float16 constants become plain float32 ones,
/// what folds.h finds is folded, TFLite's products with a constant matrix become dense layers, clamps join the node
/// before them, each LSTM gets its intermediate tensors, and each constant has one reader.
/// Ranges left over from training are dropped, as calibration measures them anew.
Graph prepare(Graph graph);

/// Turns each average pool over a whole image into a MEAN. An integer pool must keep its input's scale, which is far
/// too coarse for an average and can be most of a classifier's error. A MEAN has a scale of its own.
Graph global_pools_as_means(Graph graph, std::vector<std::string>& notes);

/// Gives each RESHAPE whose result has a known shape that shape as a constant, and drops the nodes that computed it.
Graph with_constant_shapes(Graph graph);

}  // namespace bitwright::tflite_format
