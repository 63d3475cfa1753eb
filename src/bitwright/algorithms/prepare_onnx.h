// The float stage of the pipeline for ONNX graphs.
#pragma once

#include <string>
#include <vector>

#include "bitwright/base/workers.h"
#include "bitwright/ir/graph.h"

namespace bitwright {

/// Raises the opset to at least `opset`, normalises, folds constants and shape arithmetic, folds what it can into the
/// layers, and finds the type of every value. The outputs stay the same. Adds a line to `notes` if the opset changed.
Graph prepare_onnx(Graph graph, int64_t opset, std::vector<std::string>& notes, const Workers& workers);

/// The same without the folds into layers.
Graph simplify_onnx(Graph graph, int64_t opset, std::vector<std::string>& notes, const Workers& workers);

}  // namespace bitwright
