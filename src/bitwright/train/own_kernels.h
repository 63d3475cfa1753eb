// Rewrites that put a training graph on the kernels of runtime/training_kernels.h. Ids stay valid.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::training {

/// Moves a Relu or Clip that only a fake quantization reads into it, which saves two passes and a stored tensor.
Graph fuse_clamps(Graph graph);

/// The last step before a session. Convolutions whose weights change go to the own kernel, as ONNX Runtime's fast ones
/// need constant weights. The graph must have its shapes.
Graph on_own_kernels(Graph graph, int threads);

/// The attributes of a convolution or pool with `axes` spatial axes, with the defaults spelled out.
Attributes window_attributes(const Node& node, size_t axes);

}  // namespace bitwright::training
