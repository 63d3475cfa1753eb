#pragma once

#include <vector>

#include "bitwright/plan/format.h"

namespace bitwright::nn {

/// The float32 constants of the main body that training would have shaped, in the order of their first use: the weights
/// and biases of layers and norms, embedding tables, and what shifts or scales a value between two layers or
/// right after one, as a norm does that is spelled out. Masks, anchors and the input's normalisation are none of those.
std::vector<ValueId> learned_constants(const Graph& graph, const Format& format);

}  // namespace bitwright::nn
