#include "bitwright/runtime/onnxruntime.h"
#include "bitwright/runtime/probes.h"

namespace bitwright {
namespace {

// The runtime's templates call these members by name.
// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
struct ProbeKernel {
  size_t index;
  bool in_line;

  OrtStatusPtr ComputeV2(OrtKernelContext* raw_context) const {
    const Ort::KernelContext context(raw_context);
    const Ort::ConstValue input = context.GetInput(0);
    const Ort::TensorTypeAndShapeInfo info = input.GetTensorTypeAndShapeInfo();
    Probed probed{index, info.GetShape(), {input.GetTensorData<float>(), info.GetElementCount()}};
    Ort::UnownedValue output = context.GetOutput(0, in_line ? probed.shape : Shape{0});
    if (in_line) probed.replacement = {output.GetTensorMutableData<float>(), probed.values.size()};
    if (Observation::show(probed)) return nullptr;
    return Ort::GetApi().CreateStatus(ORT_FAIL, "the observer failed");
  }
};

struct ProbeOp : Ort::CustomOpBase<ProbeOp, ProbeKernel, true> {
  bool in_line;

  explicit ProbeOp(bool replaces) : in_line(replaces) { version = kOnnxRuntimeApi; }
  OrtStatusPtr CreateKernelV2(const OrtApi& /*api*/, const OrtKernelInfo* info, void** kernel) const {
    *kernel = new ProbeKernel{static_cast<size_t>(Ort::ConstKernelInfo(info).GetAttribute<int64_t>("index")), in_line};
    return nullptr;
  }
  const char* GetName() const { return in_line ? kInLineProbeOp : kProbeOp; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t /*index*/) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  ONNXTensorElementDataType GetOutputType(size_t /*index*/) const { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};
// NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

}  // namespace

OrtCustomOpDomain* probe_domain() {
  static const ProbeOp beside(false);
  static const ProbeOp in_line(true);
  static OrtCustomOpDomain* const shared = [] {
    Ort::CustomOpDomain domain(kProbeDomain);
    domain.Add(&beside);
    domain.Add(&in_line);
    return domain.release();
  }();
  return shared;
}

}  // namespace bitwright
