#pragma once

#include "bitwright/plan/format.h"

namespace bitwright {

/// How each node of a typed graph computes: "int8", "w8a16", "w8", "float16", kFloat or kNoPrecision.
std::vector<std::string> precisions_of(const Graph& typed, const Format& format);

}  // namespace bitwright
