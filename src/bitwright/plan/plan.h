// The decisions, as a side table over a float graph. A conversion exists exactly where two ports of a value disagree.
#pragma once

#include <compare>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {

using QuantizerId = int32_t;

/// One input or output of a node or of a body; or a constant as the file stores it, which is float32 or whatever its
/// reader's port wants unless this port says otherwise.
struct Port {
  enum class Side : uint8_t { Input, Output, BodyInput, BodyOutput, Constant };

  int32_t owner;  ///< A node, a body or a value.
  Side side;
  int index;

  static Port input(NodeId node, int index) { return {node, Side::Input, index}; }
  static Port output(NodeId node, int index) { return {node, Side::Output, index}; }
  static Port body_input(BodyId body, int index) { return {body, Side::BodyInput, index}; }
  static Port body_output(BodyId body, int index) { return {body, Side::BodyOutput, index}; }
  static Port constant(ValueId value) { return {value, Side::Constant, 0}; }
  bool is_end() const { return side == Side::BodyInput || side == Side::BodyOutput; }
  auto operator<=>(const Port&) const = default;
};

/// The scale covers these values: constants by their elements, the others by their statistics.
struct Observed {
  std::vector<ValueId> values;
};
/// The encoding is given.
struct Pinned {};
/// The same real range as another quantizer, perhaps in another type.
struct SameAs {
  QuantizerId other;
};
/// A layer's bias.
struct ProductOf {
  QuantizerId input;
  QuantizerId weight;
  ValueId bias;
};
/// The runtime finds the scale in each run.
struct Dynamic {};
using Source = std::variant<Observed, Pinned, SameAs, ProductOf, Dynamic>;

struct Quantizer {
  Encoding encoding;  ///< Only a scheme until fit().
  Source source;
  /// Limits that the values cannot pass. Codes stay inside them, which lets a runtime drop the clamp that sets them.
  Range bounds = Range::unbounded();
  int pair_limit = 0;  ///< For weights: see numerics/pairs.h. 0 for none.
};

/// Larger values stand for infinity, which exporters of attention masks write as the lowest float.
inline constexpr float kMaskMagnitude = 1e30F;

inline constexpr std::string_view kFloat = "float";
inline constexpr std::string_view kNoPrecision = "none";

/// What becomes of a node.
struct Decision {
  std::string precision;  ///< One of the target's, kFloat, or kNoPrecision if it computes no real numbers.
  std::string reason;     ///< Why it is one of the last two, or a remark on its precision.

  bool quantized() const { return precision != kFloat && precision != kNoPrecision; }
};

struct Plan {
  std::vector<Quantizer> quantizers;
  std::map<Port, QuantizerId> at;   ///< A port without an entry is float.
  std::vector<Decision> decisions;  ///< By node.

  QuantizerId id_at(Port port) const {
    const auto found = at.find(port);
    return found == at.end() ? kNone : found->second;
  }

  /// Null for a float port.
  const Encoding* encoding_at(Port port) const {
    const QuantizerId id = id_at(port);
    return id == kNone ? nullptr : &quantizers[id].encoding;
  }
};

}  // namespace bitwright
