#pragma once

#include <string>
#include <utility>

#include "bitwright/base/tensor.h"

namespace bitwright::onnx_format {

/// The name and the elements of a serialised TensorProto. Errors do not name the file.
std::pair<std::string, Tensor> parse_tensor(const Bytes& bytes);

}  // namespace bitwright::onnx_format
