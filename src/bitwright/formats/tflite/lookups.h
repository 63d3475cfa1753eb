// Embedding tables: the ops that pick a constant matrix's rows, and the one kernel that dequantizes only those.
#pragma once

#include "bitwright/ir/builder.h"

namespace bitwright::tflite_format {

/// The input that is the table of a GATHER, GATHER_ND or EMBEDDING_LOOKUP; -1 for any other node, and for a matrix
/// that is too small to be worth a scale per row.
int table_slot(const Graph& graph, const Node& node);

/// Whether EMBEDDING_LOOKUP turns the rows of this quantized table into the right floats.
bool can_look_up(const Value& table);

/// Rewrites a node with a table, as EMBEDDING_LOOKUP takes only a list of int32:
///   GATHER(table, ids)  ->  RESHAPE(EMBEDDING_LOOKUP(CAST(RESHAPE(ids)), table))
void spell_as_lookup(Builder& builder, NodeId id);

}  // namespace bitwright::tflite_format
