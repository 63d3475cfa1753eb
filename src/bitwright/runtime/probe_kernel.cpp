#include "bitwright/runtime/onnxruntime.h"
#include "bitwright/runtime/probes.h"

namespace bitwright {
namespace {

// The runtime's templates call these members by name.
// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
struct ProbeKernel {
  size_t index;

  OrtStatusPtr ComputeV2(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    const Ort::ConstValue input = context.GetInput(0);
    const Ort::TensorTypeAndShapeInfo info = input.GetTensorTypeAndShapeInfo();
    context.GetOutput(0, Shape{0});
    if (Observation::show({index, info.GetShape(), {input.GetTensorData<float>(), info.GetElementCount()}})) {
      return nullptr;
    }
    return Ort::GetApi().CreateStatus(ORT_FAIL, "the observer failed");
  }
};

struct ProbeOp : Ort::CustomOpBase<ProbeOp, ProbeKernel, true> {
  ProbeOp() { version = kOnnxRuntimeApi; }
  OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info, void** kernel) const {
    *kernel = new ProbeKernel{static_cast<size_t>(Ort::ConstKernelInfo(info).GetAttribute<int64_t>("index"))};
    return nullptr;
  }
  const char* GetName() const { return kProbeOp; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t /*index*/) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t /*index*/) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};
// NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

}  // namespace

OrtCustomOpDomain* probe_domain() {
  static const ProbeOp op;
  static OrtCustomOpDomain* const shared = [] {
    Ort::CustomOpDomain domain(kProbeDomain);
    domain.Add(&op);
    return domain.release();
  }();
  return shared;
}

}  // namespace bitwright
