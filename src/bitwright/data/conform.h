#pragma once

#include "bitwright/ir/graph.h"

namespace bitwright {

/// `tensor` in the type of `input`. Throws, without naming the sample, when an element is not finite or the type cannot
/// hold it. A tensor that already has the type is not copied.
Tensor conform(const Tensor& tensor, const Value& input);

}  // namespace bitwright
