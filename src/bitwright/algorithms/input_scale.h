// Whether a model was made for pixels of 0..255 or for normalised ones, by the evidence in the model itself.
#pragma once

#include "bitwright/plan/format.h"

namespace bitwright {

/// Why an input's values look to be on the wrong one of these two scales; empty if they do not, or nothing tells.
std::string scale_problem(const Graph& stored, const Format& format, const Value& input, Range seen);

}  // namespace bitwright
