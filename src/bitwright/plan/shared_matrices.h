// One matrix with several readers: a tied embedding, or a layer in both branches of an If. It can be stored once only
// if all that is done to it is done to each copy.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"

namespace bitwright {

/// A dense layer's weight or a table. The rows of a weight are its output channels.
struct MatrixUse {
  NodeId node;
  int slot;
  int row_axis;
  bool is_table;

  ValueId value(const Graph& graph) const { return graph.nodes[node].inputs[slot]; }
  Port port() const { return Port::input(node, slot); }
};

/// Nothing if the node has no such matrix.
std::optional<MatrixUse> matrix_use(NodeId node, const Traits& traits);

/// The sets of two or more equal matrices that the plan stores as codes of one width. Each starts with a layer.
std::vector<std::vector<MatrixUse>> shared_matrices(const Graph& graph, const Format& format, const Plan& plan);

/// Gives `to` the matrix of `from`, in its own layout.
void copy_matrix(Graph& graph, const MatrixUse& from, const MatrixUse& to);

/// The same encoding for the transposed matrix, of which `shape` is the untransposed one.
Encoding transposed(Encoding encoding, const Shape& shape);

}  // namespace bitwright
