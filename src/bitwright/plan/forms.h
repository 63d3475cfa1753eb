// The forms that a layer takes in place of its precision for reasons that need no measuring.
#pragma once

#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Whether the user chose a node's precision, so that it keeps it.
inline bool is_named(const Choices& choices, NodeId id) { return id < std::ssize(choices.named) && choices.named[id]; }

/// Where an integer kernel must also round its output, these layers take one of their precision's forms that does not:
/// a dense layer over a sequence, whose neighbours are attention and norms, and the odd convolution among dense layers.
void prefer_float_outputs(Choices& choices, const Graph& graph, const Format& format, const Target& target);

/// A dense layer that was `wanted` quantized, and was left float because no sample reached it, takes a dynamic form.
/// In a further signature, the other layers have at least their weights quantized.
void serve_unreached(Choices& choices, const Choices& wanted, const Graph& graph, const Format& format,
                     const Target& target, const Stats& stats);

}  // namespace bitwright
