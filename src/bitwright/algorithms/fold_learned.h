#pragma once

#include "bitwright/base/workers.h"
#include "bitwright/plan/learned.h"

namespace bitwright {

/// The folds of prepare_onnx() for a model with roundings. A weight keeps its steps, and its scales take in the factors
/// of what is folded into its layer. A rounding between a layer and a batch norm goes, if that lets the two be folded.
Learned fold_learned(Learned learned, const Workers& workers);

}  // namespace bitwright
