// Holding a file against a target. It works from the file and the target alone, never from a Plan.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// The codes that a target takes for weights of a scheme. With a float fallback, that includes the type's lowest.
Scheme accepted(Scheme weights, const Target& target);

/// Whether no two neighbouring codes of a layer's weight sum past `limit`, where that is not 0. See numerics/pairs.h.
bool pairs_fit(const Tensor& weight, const Traits& traits, int limit);

/// A line per broken rule, naming the node or tensor. `typed` comes from Format::lift.
std::vector<std::string> violations(const Graph& typed, const Format& format, const Target& target);

/// Whether it has several axes, and a fixed size on all but the first.
bool has_only_open_batch(const Value& value);

/// The part of those rules that quantizing cannot mend, for refusing a float model before any work is done.
std::vector<std::string> structural_violations(const Graph& graph, const Target& target);

}  // namespace bitwright
