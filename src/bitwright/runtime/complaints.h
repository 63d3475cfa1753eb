#pragma once

#include <string>

namespace bitwright {

/// A message of ONNX Runtime without the places in its source and its C++ signatures, and with advice where the cause
/// is a model that is newer than the runtime.
std::string for_users(std::string message);

}  // namespace bitwright
