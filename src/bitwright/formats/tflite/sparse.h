#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// Makes every sparse constant dense, and each DENSIFY's output a constant in place of the node. Throws, naming the
/// tensor, for damaged indices and for constants that would grow to more than 4 GB together.
Graph densified(Graph graph);

}  // namespace bitwright::tflite_format
