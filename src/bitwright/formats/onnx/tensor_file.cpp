#include "bitwright/formats/onnx/tensor_file.h"

#include <climits>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/proto.h"

namespace bitwright::onnx_format {

std::pair<std::string, Tensor> parse_tensor(const Bytes& bytes) {
  onnx::TensorProto proto;
  const bool parsed =
      bytes.view.size() <= INT_MAX && proto.ParseFromArray(bytes.view.data(), static_cast<int>(bytes.view.size()));
  const Tensor tensor = parsed ? TensorReader({}, std::nullopt).take(proto) : Tensor();
  if (!tensor) throw error("a .pb file holds no ONNX tensor of numbers; save it with onnx.numpy_helper.from_array");
  return {proto.name(), tensor};
}

}  // namespace bitwright::onnx_format
