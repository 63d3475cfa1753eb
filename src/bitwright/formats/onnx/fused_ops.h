// ONNX Runtime's own ops for transformers, which libonnx does not know.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

inline constexpr std::string_view kMicrosoft = "com.microsoft";

/// How the types and shapes of an op's outputs follow from its inputs.
struct FusedOp {
  enum class Output : uint8_t {
    Same,       ///< Has the op's type, and the shape of the first input.
    Tokens,     ///< Has the type, the first two sizes of the first input, and a third.
    Product,    ///< Has the type, and that shape with the attribute N as its last size.
    Typed,      ///< Has the type.
    Statistic,  ///< Is float32, whatever the type.
    Lengths,    ///< An int32 for each text of the batch.
  };

  std::string_view domain;
  std::string_view op;
  int typed_input;  ///< The input that tells the op's type.
  std::vector<Output> outputs;
};

const std::vector<FusedOp>& fused_ops();
/// Null for any other op.
const FusedOp* fused_op(const Node& node);

/// By the name of each input, the size of an attention head, if the graph's fused attention ops tell it: that of the op
/// whose cache the input is, or else the one that all of them have.
std::map<std::string, int64_t> head_sizes(const Graph& graph);

/// Takes the weights out of the ops that hide them, so that they can be quantized. Needs inferred shapes.
///
///     Attention               -> a MatMul and an Add each for query, key and value, then MultiHeadAttention
///     EmbedLayerNormalization -> Gather, then SkipLayerNormalization
///
/// An Attention stays if it rotates its heads, shares its cache's buffer, or has a mask that the other op does not
/// take.
Graph unpack_fused_layers(Graph graph);

}  // namespace bitwright::onnx_format
