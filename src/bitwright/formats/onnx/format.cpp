#include "bitwright/formats/onnx/format.h"

#include "bitwright/formats/onnx/file.h"
#include "bitwright/formats/onnx/flow.h"
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/formats/onnx/qdq.h"
#include "bitwright/formats/onnx/runnable.h"
#include "bitwright/formats/onnx/traits.h"

namespace bitwright::onnx_format {

const Format& format() {
  static const Format onnx{
      .name = "onnx",
      .suffix = ".onnx",
      .default_target = "onnxruntime",
      .product_op = "Mul",
      .sum_op = "Add",
      .read = read,
      .parse = parse,
      .write = write,
      .traits = traits,
      .flow = flow,
      .is_quantized = is_quantized,
      .lower = lower,
      .lift = lift,
      .to_onnx = runnable_part,
      .retyping = retyping,
  };
  return onnx;
}

}  // namespace bitwright::onnx_format
