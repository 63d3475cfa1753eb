// Private to this folder: what changed in the standard ops from one opset to the next.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

/// The changes are known from the first of these opsets to the second.
inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 27;

enum class ConstantsAs { Initializers, Nodes };

/// Rewrites the nodes whose form or meaning changes after opset `from`, up to and including `to`. The result is sorted.
Graph apply_opset_changes(Graph graph, int64_t from, int64_t to, ConstantsAs constants);

/// `reference` names an attribute of the enclosing function. Returns a Constant node with that attribute's value.
std::optional<Node> constant_node_for(const Opaque& reference);

}  // namespace bitwright::onnx_format
