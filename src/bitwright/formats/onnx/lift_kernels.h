// The steps of lift() that read ops whose codes are bare, and whose scales are among their inputs.
#pragma once

#include "bitwright/formats/onnx/packed_matrix.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/uses.h"

namespace bitwright::onnx_format {

/// Finds the parts of a pattern. Every function takes kNone, and then finds nothing.
class KernelReader {
 public:
  explicit KernelReader(Graph& graph) : uses_(graph), builder_(graph), known_(std::ssize(graph.values)) {}

  Graph& graph() const { return builder_.graph(); }
  Builder& builder() { return builder_; }
  const Uses& uses() const { return uses_; }

  /// A copy of the node that writes `id` if it is this op; otherwise a node without op or inputs.
  Node producer(ValueId id, std::string_view op) const;
  /// Its data, or no tensor.
  Tensor constant(ValueId id) const;
  /// The constant `codes` with scales along `axis`, or one scale. Nothing unless all the parts are constants that fit.
  static std::optional<Value> encoded(const Tensor& codes, const Tensor& scale, const Tensor& zero_point, int axis);
  /// Adds a constant to the main body, named after the stored `codes`; once for all nodes with the same `parts`.
  ValueId add(Value constant, ValueId codes, const std::vector<ValueId>& parts);
  /// Puts `node` in the place of another, whose outputs it writes.
  void replace(NodeId id, Node node);

 private:
  Uses uses_;
  Builder builder_;
  int64_t known_;
  std::map<std::vector<ValueId>, ValueId> added_;
};

/// Computes what share_constants() and its like leave to the runtime: moves of constant codes and scales.
void fold_layouts(Graph& graph);
void lift_tables(Graph& graph);
/// Needs the encodings of static inputs. A MatMul may come back with transB, which spares a copy of its codes.
void lift_layers(Graph& graph);

}  // namespace bitwright::onnx_format
