#include "bitwright/runtime/device.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/runtime/onnxruntime.h"
#include "bitwright/runtime/session.h"

namespace bitwright {

void use_cuda(Ort::SessionOptions& options) {
  Ort::CUDAProviderOptions cuda;
  // TF32 keeps 10 bits of each factor, which is coarser than int16. Timing the convolutions' algorithms would start
  // over for each shape, and choose differently in each run.
  cuda.Update({{"use_tf32", "0"}, {"cudnn_conv_algo_search", "HEURISTIC"}});
  options.AppendExecutionProvider_CUDA_V2(*cuda);
  options.SetDeterministicCompute(true);
}

void require_device(Device device) {
  if (device == Device::Cpu) return;
  require_onnxruntime();
  if (std::ranges::count(Ort::GetAvailableProviders(), "CUDAExecutionProvider") == 0) {
    throw error(
        "--device cuda needs onnxruntime-gpu, and this ONNX Runtime {} has no CUDA provider; the two packages share a "
        "folder, so run 'pip uninstall onnxruntime onnxruntime-gpu' and then 'pip install onnxruntime-gpu'",
        onnxruntime_version());
  }
  Graph graph{.opsets = {{"", 13}}};
  for (const char* name : {"x", "y"}) graph.values.push_back({name, DType::Float32, to_dims({1})});
  graph.nodes.push_back({"Relu", {0}, {1}});
  graph.main() = {.name = "trial", .inputs = {0}, .outputs = {1}};
  try {
    Session(graph, {.device = device}, "a trial model").run({Tensor::list<float>({1})});
  } catch (const Error& failure) {
    throw error(
        "--device cuda finds no GPU that it can use; it needs NVIDIA's driver, and CUDA and cuDNN on LD_LIBRARY_PATH "
        "({})",
        failure.what());
  }
}

}  // namespace bitwright
