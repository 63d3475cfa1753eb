// Float rewrites that keep a graph's outputs and make its layers ready to quantize. Each returns a tidy graph.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// What must happen before constants can be folded: Constant nodes become constants, constants leave the list of
/// inputs, Identity and inference-mode Dropout go, and a model that computes in 16-bit floats computes in float32
/// between Casts at its inputs and outputs.
Graph normalise(Graph graph);

/// Folds into Conv, ConvTranspose, Gemm and MatMul what can be folded: a following batch norm or per-channel
/// Mul, Div, Add or Sub by a constant, a preceding zero Pad, Gemm's alpha and beta. Afterwards a Gemm's bias is [N]
/// wherever it can be, and a rank-2 MatMul with a bias is a Gemm. A Relu moves ahead of a MaxPool that
/// follows a layer. Weights behind Q/DQ keep their codes. Needs opset 13 and inferred shapes.
Graph fold_into_layers(Graph graph);

}  // namespace bitwright::onnx_format
