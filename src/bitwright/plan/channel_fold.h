// Where a scale and a shift of a value's channels can go without a node of their own.
#pragma once

#include "bitwright/ir/uses.h"
#include "bitwright/plan/dense_groups.h"

namespace bitwright {

/// Scaling all of these by channel scales the value, and changes nothing else.
struct ChannelFold {
  std::vector<ValueId> constants;  ///< Each has one number per channel.
  std::optional<MatrixUse> layer;  ///< Its rows are the channels.
  ValueId offset = kNone;          ///< One of `constants`, which is added last: shifting it shifts the value.
};

class FoldFinder {
 public:
  FoldFinder(const Graph& graph, const Format& format, const Plan& plan);

  /// For an input of the group. It looks back through reshapes, sums with a constant and products, to a norm's gain,
  /// a constant factor or a dense layer. Nothing if another node would see the change.
  std::optional<ChannelFold> before(ValueId input, const DenseGroup& group) const;

  /// The constant that is added to a dense layer's output, by the layer or by the only node that reads it; or kNone.
  ValueId bias_of(const MatrixUse& layer) const;

 private:
  std::optional<ChannelFold> walk(ValueId value, int64_t channels, ChannelFold fold, bool can_shift) const;
  std::optional<ChannelFold> step_to(ValueId value, int64_t channels, const ChannelFold& fold, bool can_shift) const;
  size_t readers_of_numbers(ValueId value) const;
  bool is_per_channel(ValueId value, int64_t channels) const;

  const Graph& graph_;
  const Plan& plan_;
  Uses uses_;
  std::vector<Traits> traits_;
  std::vector<bool> shares_matrix_;
};

}  // namespace bitwright
