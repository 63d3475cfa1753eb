// Roundings: the nodes that stand for a model's own fake quantization while it is planned. One reads and writes real
// numbers. It clamps them to its limits, and rounds them to the steps of its encoding.
#pragma once

#include "bitwright/plan/format.h"

namespace bitwright {

/// As a target would list the op.
inline constexpr std::string_view kRoundingOp = "bitwright.Round";

Node rounding(ValueId from, ValueId to, const Encoding& encoding, Range limits);
bool is_rounding(const Node& node);

/// Its scheme says no more than the type. It has several scales if the model has one per channel.
Encoding rounding_encoding(const Node& node);
Range rounding_limits(const Node& node);
void set_rounding(Node& node, const Encoding& encoding, Range limits);

/// Both ends as the nearest whole number of steps.
Range in_steps(Range range, float scale);
/// Whether the codes of a per-tensor encoding reach both ends.
bool reaches(const Encoding& encoding, Range range);

/// By value: the limits that roundings, clamps and, in a typed graph, encodings put on it, whatever the data.
std::vector<Range> value_limits(const Graph& graph, const Format& format);

/// By value: a rounding on whose steps it lies, as only moves and clamps have touched it since; or kNone.
std::vector<NodeId> last_roundings(const Graph& graph, const Format& format);

/// Whether no code within `limits` uses the highest bit, so that sums of products have twice the room.
bool spares_top_bit(const Encoding& encoding, Range limits);

}  // namespace bitwright
