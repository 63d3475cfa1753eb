// The arrays of a checkpoint, as its .params file has them.
#pragma once

#include <map>
#include <string>

#include "bitwright/base/tensor.h"

namespace bitwright::mxnet_format {

/// By the variable's name.
using Params = std::map<std::string, Tensor>;

/// Dense arrays share the file's bytes. Sparse ones are made dense, and empty ones left out.
Params parse_params(const Bytes& file);

/// A stored name without its "arg:" or "aux:".
std::string variable_name(std::string_view stored);

/// The type with MXNet's number `code`.
DType dtype_of_code(int64_t code);

}  // namespace bitwright::mxnet_format
