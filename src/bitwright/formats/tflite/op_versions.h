// An op's version tells a runtime which of its kernel's abilities the file relies on.
#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// The version that the node's types and options need, as LiteRT counts them. A node that was read keeps its file's
/// version until an edit changes its types or its needs.
int op_version(const Graph& graph, const Node& node);

/// Notes in Node::extra that the file gives the node, as it is now, this version.
void record_version(const Graph& graph, Node& node, int version);

}  // namespace bitwright::tflite_format
