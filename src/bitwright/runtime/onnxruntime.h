// ONNX Runtime's own API, for the files of this folder only.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

namespace bitwright {

/// Call nothing newer, whatever the headers offer: 1.23 is the last release for Python 3.10.
inline constexpr int kOnnxRuntimeApi = 23;

/// Loads the library on the first call, which must come before any other use of `Ort`. Throws if it cannot.
const Ort::Env& onnxruntime_environment();

/// "1.24.2".
std::string onnxruntime_version();

/// Puts ONNX Runtime's CUDA provider ahead of the CPU's. Throws an Ort::Exception if it cannot be loaded.
void use_cuda(Ort::SessionOptions& options);

/// The ops that with_probes() adds.
OrtCustomOpDomain* probe_domain();
/// Those of runtime/training_kernels.h.
OrtCustomOpDomain* training_domain();

}  // namespace bitwright
