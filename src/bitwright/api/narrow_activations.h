// Activations of fewer than 8 bits, which runtimes hold in 8 with a clamp. Not installed.
#pragma once

#include <vector>

#include "bitwright/ir/builder.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Adds the format's nodes that clamp a value. `from` and `to` are both float, or held alike.
void add_clamp(Builder& builder, const Target& target, ValueId from, ValueId to, Range limits);

/// The same steps in all the bits of the type. Where the zero point is free, the lowest codes coincide, so that
/// saturation is the lower clamp.
Encoding widened(Encoding narrow);

/// Clamps each computed value of a typed graph that is held as widened() of one of `narrow` to that one's range.
Graph with_narrow_activations(Graph typed, const Format& format, const Target& target,
                              const std::vector<Encoding>& narrow);

}  // namespace bitwright
