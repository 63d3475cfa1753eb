// What the rules of to_onnx() write ONNX nodes with.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "bitwright/ir/builder.h"

namespace bitwright::tflite_format {

using Ints = std::vector<int64_t>;
using Values = std::vector<ValueId>;

/// Thrown by a rule for a node that it cannot translate.
struct Refusal {
  std::string why;
};

/// A required input.
ValueId operand(const Node& node, size_t index);

/// Appends to a typed graph. Whatever a rule needs to know of a value and cannot is a Refusal.
class Emitter {
 public:
  explicit Emitter(Graph& graph) : builder_(graph) {}

  Builder& builder() { return builder_; }
  Graph& graph() const { return builder_.graph(); }
  Value& value(ValueId id) const { return graph().values[id]; }

  /// The type in which nodes see a value: float32 if it has an encoding.
  DType type(ValueId id) const;
  int rank(ValueId id) const;
  /// An axis of the value, counted from the front.
  int64_t axis(ValueId id, int64_t index) const;
  /// Negative if it is open.
  int64_t size(ValueId id, int64_t index) const;
  int64_t fixed_size(ValueId id, int64_t index) const;
  bool is_constant(ValueId id) const { return graph().constant(id) != nullptr; }
  Ints integers(ValueId constant) const;
  int64_t integer(ValueId constant) const;

  ValueId constant(Tensor data) { return builder_.constant("constant", std::move(data)); }
  ValueId list(Ints numbers) { return constant(Tensor::list(std::move(numbers))); }
  /// A scalar of the type of `like`.
  ValueId number(double number, ValueId like) { return constant(Tensor::scalar(number).cast(type(like))); }

  /// A node with one new output.
  ValueId op(const std::string& op, Values inputs, Attributes attributes = {});
  /// Makes `output` hold `result`, cast to its type. `result` must not be used again: its node may now write `output`.
  ValueId assign(ValueId output, ValueId result);

  // These add no node where the operands are constants.
  ValueId cast(ValueId x, DType to);
  ValueId int64(ValueId x) { return cast(x, DType::Int64); }
  ValueId reshaped(ValueId x, const Ints& shape);
  ValueId transposed(ValueId x, const Ints& order);
  /// A constant's real numbers as a constant without an encoding. Other values stay as they are.
  ValueId dequantized(ValueId x);
  /// Lists of int64, end to end.
  ValueId joined(const Values& lists);
  /// One entry of a list of integers, as a list of int64.
  ValueId entry(ValueId integers, int64_t index);
  /// The size along one axis, as a list of int64.
  ValueId extent(ValueId x, int64_t index);

  ValueId channels_first(ValueId x) { return transposed(x, {0, 3, 1, 2}); }
  ValueId channels_last(ValueId x) { return transposed(x, {0, 2, 3, 1}); }
  ValueId clipped(ValueId x, double low, double high) { return op("Clip", {x, number(low, x), number(high, x)}); }
  /// `x` after the node's fused activation.
  ValueId activated(const Node& node, ValueId x);

  /// A new body, whose nodes `fill` emits. It returns the results, which leave the body as real numbers.
  Bodies nested(const std::function<Values()>& fill);

 private:
  DType result_type(const std::string& op, const Values& inputs) const;
  ValueId transposed_constant(ValueId x, const Ints& order);

  Builder builder_;
  ValueId latest_ = kNone;  ///< What op() made last.
  std::map<std::pair<ValueId, Ints>, ValueId> transposes_;
};

}  // namespace bitwright::tflite_format
