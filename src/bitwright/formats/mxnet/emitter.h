// Writes the ONNX nodes of MXNet's operators, one operator at a time. Private to this folder.
//
// A checkpoint need not say how many axes its inputs have. Whatever here depends on a rank or a size is a constant
// where that is known, and otherwise computed in the graph.
#pragma once

#include <limits>

#include "bitwright/formats/mxnet/symbol.h"
#include "bitwright/ir/builder.h"

namespace bitwright::mxnet_format {

inline constexpr int64_t kOpset = 18;
inline constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

using Values = std::vector<ValueId>;

class Emitter {
 public:
  explicit Emitter(Graph& graph) : graph_(&graph), builder_(graph) {}

  Builder& builder() { return builder_; }

  /// Starts an operator. Its nodes will answer to `labels`.
  void begin(const SymbolNode& node, Values inputs, std::vector<Label> labels);
  /// Gives the results MXNet's names, and the operator's own name to its chief node.
  void end(const Values& results);

  const Settings& settings() const { return node_->settings; }
  const Values& inputs() const { return inputs_; }
  ValueId in(size_t index) const;
  /// An input that must have this many axes.
  ValueId in(size_t index, size_t rank);

  /// -1 when it is not known, here and in size().
  int rank(ValueId x) const { return graph_->values[x].rank(); }
  int64_t size(ValueId x, int64_t axis) const;
  DType dtype(ValueId x) const { return graph_->values[x].dtype; }
  /// No tensor unless `x` is a constant.
  Tensor data(ValueId x) const { return graph_->values[x].data; }
  /// Records what inference could not tell, and returns `x`.
  ValueId with_rank(ValueId x, int rank);
  /// Throws unless a constant has this shape, in which -1 is any size.
  void require_shape(ValueId x, const Shape& shape) const;

  /// The node that wrote `x`, if it is this op.
  std::optional<Node> writer(ValueId x, std::string_view op) const;
  /// Says that the operator does the work of an earlier node too.
  void absorb(const Node& node);

  /// The outputs get the types and shapes that libonnx infers.
  Values op_with_outputs(size_t count, const std::string& op, Values inputs, Attributes attributes = {});
  ValueId op(const std::string& op, Values inputs, Attributes attributes = {});
  /// Makes the node that wrote `x` the chief one, which is otherwise the last. Returns `x`.
  ValueId chief(ValueId x);

  ValueId constant(Tensor tensor, std::string_view role = "constant");
  ValueId list(Shape numbers) { return constant(Tensor::list(std::move(numbers))); }
  ValueId index(int64_t number) { return constant(Tensor::scalar(number)); }
  /// A scalar of the type of `like`.
  ValueId number(double value, ValueId like);
  ValueId cast(ValueId x, DType type);

  /// The sizes of the axes from `first` up to `last`, as a list. Both may count from the end.
  ValueId sizes(ValueId x, int64_t first = 0, int64_t last = kToTheEnd);
  /// One size, as a list of one.
  ValueId size_of(ValueId x, int64_t axis) { return sizes(x, axis, axis == -1 ? kToTheEnd : axis + 1); }
  /// The axes from `first` on.
  ValueId axes_from(ValueId x, int64_t first);
  /// A 1 for each axis after `axis`.
  ValueId ones_after(ValueId x, int64_t axis);
  ValueId joined(const Values& lists);
  /// 0, 1, ... below a count that is a list of one.
  ValueId count_to(ValueId count);

  ValueId reshape(ValueId x, const Values& lists);
  /// `y` in the shape of `x`.
  ValueId shaped_like(ValueId y, ValueId x);
  /// `y`, shaped so that broadcasting lays its last axis along `axis` of `x`.
  ValueId along(ValueId y, ValueId x, int64_t axis);
  /// MXNet 1 has no scalars: it gives a list of one.
  ValueId without_scalar(ValueId x);
  ValueId transpose(ValueId x, Shape order) { return op("Transpose", {x}, {{"perm", std::move(order)}}); }
  ValueId swap_axes(ValueId x, int64_t a, int64_t b);
  /// A tensor of this shape, full of one scalar.
  ValueId filled(ValueId shape, const Tensor& value);

 private:
  void infer(const Node& node);

  Graph* graph_;
  Builder builder_;
  std::unordered_map<ValueId, NodeId> writers_;
  std::unordered_map<std::string, int> node_names_;  ///< With how often each was wanted.

  const SymbolNode* node_ = nullptr;
  Values inputs_;
  std::vector<Label> labels_;
  NodeId first_ = 0;
  NodeId chief_ = kNone;
};

/// `axis` counted from the front. Throws if there is no such axis.
int64_t from_front(int64_t axis, int rank);

}  // namespace bitwright::mxnet_format
