// A module in evaluation mode as a model. Not installed.
#pragma once

#include "bitwright/api/models.h"
#include "bitwright/nn/module.h"

namespace bitwright::nn {

/// The inputs that a module is traced on, from `examples` or else from what the module tells about itself.
std::vector<Value> inputs_of(const Module& module, const std::vector<Tensor>& examples);

/// With the present values of the parameters. That of an extracted module has its own format. Any other is ONNX, and
/// with `any_batch` it takes any batch size where that is sound.
OpenModel model_of(Module& module, const std::vector<Value>& inputs, bool any_batch = true);

}  // namespace bitwright::nn
