#pragma once

#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Decides which ports hold codes, in which scheme, and which of them share a scale. It needs no data. The graph must
/// be tidy, and each constant that may be quantized must have one reader.
Plan assign(const Graph& graph, const Format& format, const Target& target, const Choices& choices);

/// The computed values whose statistics fit() will read, in the order of their ids.
std::vector<ValueId> observed_values(const Graph& graph, const Plan& plan);
std::vector<ValueId> observed_values(const Graph& graph, const Quantizer& quantizer);

}  // namespace bitwright
