// Samsung ONE's checks before and after min/max quantization. They work from the graph, never from a Plan.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/one_config.h"

namespace bitwright::one {

/// Throws, naming the tensor, if the graph is quantized already.
void require_float(const Graph& graph);

/// The same, and throws, naming the node, if an op on floats has no rule, or a filter or another parameter is not
/// constant.
void precheck(const Graph& graph);

/// The type that each layer was asked to have, by the name of its first output.
using Expected = std::map<std::string, LayerType>;

/// A line per broken rule of a typed graph. A layer that `expected` lacks only has to agree with itself.
std::vector<std::string> violations(const Graph& typed, const Format& format, const Expected& expected = {});

}  // namespace bitwright::one
