#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::training {

/// Moves transpositions down through sums, clamps and fake quantization, until they meet their inverse. A view of a
/// channels-last model has a pair around each convolution, and ONNX Runtime moves none through an op that it does not
/// know. The graph must be in running order, and ids stay valid.
Graph cancel_transposes(Graph graph);

}  // namespace bitwright::training
