// The table of MXNet's operators. Private to this folder.
#pragma once

#include <functional>

#include "bitwright/formats/mxnet/emitter.h"

namespace bitwright::mxnet_format {

/// What is known of an operator before any shape is.
struct Site {
  const Settings* settings;
  const Tensor* weight;        ///< Its second input, if that is stored.
  std::optional<Dims> result;  ///< What its readers expect of its output.
};

/// Writes an operator's nodes, and returns its outputs.
class Rule {
 public:
  template <class Function>
  Rule(Function function)  // NOLINT(google-explicit-constructor)
      : function_([function](Emitter& e) { return Values{function(e)}; }) {}

  Values operator()(Emitter& e) const { return function_(e); }

 private:
  std::function<Values(Emitter&)> function_;
};

struct Operator {
  std::vector<std::string> names;  ///< The first is today's.
  /// A letter for each input, of which the last repeats.
  ///   D  data                                P  a parameter, which must be stored
  ///   S  data in the shape of the output     V  a parameter if the output is one
  ///   R  data with the rank of the output    L  a label, which inference does not read
  std::string_view slots;
  Rule rule;
  /// The shape that its first input must have, where that follows from the site.
  std::optional<Dims> (*expects)(const Site& site) = nullptr;

  char slot(size_t index) const { return slots[std::min(index, slots.size() - 1)]; }
};

using Operators = std::vector<Operator>;

Operators arithmetic_operators();
Operators layer_operators();
Operators move_operators();
Operators norm_operators();
Operators pooling_operators();
Operators reduction_operators();
Operators sequence_operators();

/// Null for an unknown name.
const Operator* operator_named(const std::string& name);

/// A rule that is one ONNX op of the first input.
Rule unary(const char* op);

template <size_t Rank>
std::optional<Dims> expects_rank(const Site& /*site*/) {
  return Dims(Rank);
}

/// Gives the inputs of unknown rank that of the others.
void share_rank(Emitter& e);

/// The `dtype` attribute.
DType dtype_setting(const Settings& settings, DType otherwise);

/// The `kernel` attribute of a convolution or a pool.
Shape kernel_of(const Settings& settings);

/// ONNX's `pads` for MXNet's `pad`.
Shape on_both_sides(const Shape& pads);

/// Whether `layout` is NWC, NHWC or NDHWC.
bool has_channels_last(const Settings& settings);
ValueId channels_to_front(Emitter& e, ValueId x);
ValueId channels_to_back(Emitter& e, ValueId x);

}  // namespace bitwright::mxnet_format
