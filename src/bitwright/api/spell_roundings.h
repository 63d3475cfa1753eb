// Replacing a graph's roundings with nodes that a format has. Not installed.
#pragma once

#include "bitwright/plan/format.h"

namespace bitwright {

/// For calibrating: the float graph with a clamp in the place of each rounding. Every value keeps its name.
Graph roundings_as_clamps(Graph graph, const Target& target);

/// For a typed graph, in which each rounding writes its encoding. It becomes a conversion unless its input is held so
/// already, and a clamp of the codes unless saturation does that work.
Graph spell_roundings(Graph typed, const Format& format, const Target& target);

}  // namespace bitwright
