// Putting a graph back in order after edits.
#pragma once

#include <unordered_map>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// Bodies may nest this deep.
inline constexpr int kMaxNesting = 32;

/// Drops removed nodes, and moves a node only where a reader would otherwise come before it. The nodes of a nested
/// body come just before the node that owns it. Throws on a cycle and on nesting past the limit.
Graph sorted(Graph graph);

/// sorted(), and also drops the nodes, inputs' constants and constants' data that no output depends on. A node
/// without outputs, such as ASSIGN_VARIABLE, is there for its effect, and stays.
Graph tidy(Graph graph);

/// Makes every node that reads a key read its value instead, following chains. Bodies' outputs stay as they are.
void replace_reads(Graph& graph, const std::unordered_map<ValueId, ValueId>& replacements);

/// The main body cut at `outputs`, without the inputs that those do not need.
Graph with_outputs(Graph graph, std::vector<ValueId> outputs);

}  // namespace bitwright
