// What Samsung ONE's quantizer does with each Circle op, beyond what Traits say.
#pragma once

#include "bitwright/ir/graph.h"
#include "bitwright/numerics/one_formulas.h"

namespace bitwright::one {

struct Rule {
  /// Which inputs take the output's encoding: none, those that only this op reads, or of those only the ones that are
  /// computed as an op's only output.
  enum class Backward : uint8_t { No, Joined, Moved };
  /// Whether the outputs take the first input's encoding.
  enum class Forward : uint8_t { No, Always, Verified, TfStyle };

  Backward backward = Backward::No;
  Forward forward = Forward::No;
  OutputScale scale = OutputScale::FromRange;
  std::vector<int> constants;  ///< The inputs that must be constant or absent.
  bool layer = false;          ///< It has a weight and a bias.
  bool weight_only = false;    ///< Its weight can be integer while it computes in float.
  bool exact = false;          ///< Per channel, each element of its `constants` has a scale of its own.
  bool rescales = false;       ///< A joining kernel that takes inputs of any scale.
  bool loops = false;          ///< Its outputs are its inputs, carried around a loop.
  int filler = -1;             ///< The input that holds the value to pad with.
};

/// Nothing for an op that ONE cannot quantize. A fused activation is accounted for.
std::optional<Rule> rule_for(const Node& node);

}  // namespace bitwright::one
