#pragma once

#include <string>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// Fixes input shapes, each given as NAME=1x3x224x224, and forgets the shapes that may depend on them.
Graph with_input_shapes(Graph graph, const std::vector<std::string>& shapes);

/// Cuts the main body at the named tensors. No names leave it as it is.
Graph cut_at(Graph graph, const std::vector<std::string>& outputs);

/// Makes the named tensors the main body's inputs, and drops what led up to them. No names leave it as it is. Throws if
/// the outputs need another input too.
Graph start_at(Graph graph, const std::vector<std::string>& inputs);

}  // namespace bitwright
