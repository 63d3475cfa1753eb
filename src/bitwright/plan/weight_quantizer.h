// The form in which a node's constants are held.
#pragma once

#include "bitwright/numerics/halves.h"
#include "bitwright/plan/placement.h"

namespace bitwright {

/// For one Weight input, or the table, of a quantized node: the finest granularity that the target and the user allow.
Quantizer weight_quantizer(const Graph& graph, const Node& node, const Placed& placed, ValueId weight,
                           const Choices& choices);

/// Why a float32 constant should not be stored as `type`, a narrower float; empty if it should.
std::string storage_obstacle(const Value& constant, Role role, DType type);

/// Why a half type cannot hold a constant of any size; empty if it can.
std::string half_obstacle(const std::string& name, const HalfLoss& loss, Role role, DType type);

}  // namespace bitwright
