// Whether a tensor is free of NaN and infinity, at the speed of memory.
#pragma once

#include "bitwright/base/tensor.h"

namespace bitwright {

/// True for integers, and for no tensor.
bool all_finite(const Tensor& tensor);

}  // namespace bitwright
