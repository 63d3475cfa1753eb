#pragma once

#include <cstdint>

namespace bitwright {

/// Where ONNX Runtime computes.
enum class Device : uint8_t { Cpu, Cuda };

/// Throws, saying what is missing, unless a model can run there.
void require_device(Device device);

}  // namespace bitwright
