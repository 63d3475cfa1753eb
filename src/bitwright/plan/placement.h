// Which nodes compute on integers.
#pragma once

#include "bitwright/ir/uses.h"
#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

struct Placed {
  Traits traits;
  Decision decision;
  const Precision* precision = nullptr;  ///< Null unless the node is quantized.
  const OpRule* rule = nullptr;
  NodeId clamp = kNone;   ///< The following clamp that its kernel absorbs.
  bool absorbed = false;  ///< It is such a clamp.

  /// Whether its activations are codes, and not only its weights.
  bool integer() const { return precision != nullptr && precision->activations; }
};

/// One entry per node, in linear time. With smart placement a cheap op is integer only if a path of cheap ops leads to
/// it from a layer or an integer input, and another from it to a layer or an integer output.
std::vector<Placed> place(const Graph& graph, const Uses& uses, const Format& format, const Target& target,
                          const Choices& choices);

}  // namespace bitwright
