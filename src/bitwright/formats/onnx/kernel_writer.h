#pragma once

#include <map>

#include "bitwright/formats/onnx/packed_matrix.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/target.h"

namespace bitwright::onnx_format {

/// Replaces nodes of a typed graph with ops that take bare codes, and their scales as inputs.
class KernelWriter {
 public:
  KernelWriter(Graph& graph, const Target& target) : target_(target), uses_(graph), builder_(graph) {}

  Graph& graph() const { return builder_.graph(); }
  /// Of the graph as it was at first.
  const Uses& uses() const { return uses_; }
  const Target& target() const { return target_; }
  /// Whether the file is for ONNX Runtime, and should be shaped after what that fuses and folds.
  bool tuned() const { return target_.requantizes_float_layers; }
  /// Whether the file may hold this op of ONNX Runtime's own.
  bool has(const std::string& op) const;

  /// Starts on a node, and returns a copy. What is added goes to its body, and is named after its output.
  Node open(NodeId id);
  /// Adds a node with one new output, and returns that.
  ValueId op(const std::string& op, std::vector<ValueId> inputs, Attributes attributes = {});
  ValueId add(Node node);
  ValueId value(const std::string& name, DType type);
  ValueId to_float(ValueId codes);
  /// Puts the node that wrote `result`, which is the last one added, in the open node's place.
  void close(ValueId result);
  /// Gives the open node other inputs or another op. Constants that nothing reads any more are freed.
  void replace(Node node);
  /// Makes the next node that is added bear the open node's name.
  void name_next() { names_next_ = true; }

  /// Constants lie in the main body, where every body sees them and the runtime folds what is computed from them.
  ValueId constant(Value value);
  ValueId constant(const std::string& name, Tensor data);
  ValueId folded(const std::string& op, std::vector<ValueId> inputs, Attributes attributes = {});
  /// The codes, the scales and any zero points.
  std::vector<ValueId> constants(const std::string& name, const PackedMatrix& packed);

 private:
  const Target& target_;
  Uses uses_;
  Builder builder_;
  NodeId open_ = kNone;
  bool names_next_ = false;
  std::map<ValueId, size_t> readers_gone_;
};

bool has_zero_points(const Encoding& encoding);
/// An 8-bit encoding as uint8, with the same grid.
Encoding as_unsigned(Encoding encoding);

/// The steps of lower(), in order. Each leaves the nodes that are best spelled with DequantizeLinear.
void lower_layers(Graph& graph, const Target& target);
void lower_tables(Graph& graph, const Target& target);
/// Stores equal constants once, also where one is the other transposed or reshaped.
void share_constants(Graph& graph);
/// Lets ONNX Runtime fuse the float products whose dequantized weights are shared.
void separate_weights(Graph& graph);

}  // namespace bitwright::onnx_format
