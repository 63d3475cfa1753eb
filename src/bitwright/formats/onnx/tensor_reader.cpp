#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/proto.h"
#include "bitwright/formats/onnx/types.h"

namespace bitwright::onnx_format {
namespace {

template <class T, class Stored>
Bytes narrowed(google::protobuf::RepeatedField<Stored>& field) {
  google::protobuf::RepeatedField<Stored> taken;  // Clearing the field would keep its memory.
  taken.Swap(&field);
  return Bytes::of(std::vector<T>(taken.begin(), taken.end()));
}

Bytes take_stored_inside(onnx::TensorProto& proto, DType dtype) {
  if (proto.has_raw_data()) return Bytes::of(std::move(*proto.mutable_raw_data()));
  switch (dtype) {
    case DType::Float32:
      return narrowed<float>(*proto.mutable_float_data());
    case DType::Float64:
      return narrowed<double>(*proto.mutable_double_data());
    case DType::Int64:
      return narrowed<int64_t>(*proto.mutable_int64_data());
    case DType::UInt64:
      return narrowed<uint64_t>(*proto.mutable_uint64_data());
    case DType::UInt32:
      return narrowed<uint32_t>(*proto.mutable_uint64_data());
    case DType::Int32:
      return narrowed<int32_t>(*proto.mutable_int32_data());
    default:
      // Each entry holds the bits of one element, or of two four-bit elements.
      if (bits_of(dtype) == 16) return narrowed<uint16_t>(*proto.mutable_int32_data());
      return narrowed<uint8_t>(*proto.mutable_int32_data());
  }
}

uint64_t byte_count_in(const onnx::StringStringEntryProto& entry) {
  const std::string& text = entry.value();
  const auto number = number_in<uint64_t>(text);
  if (!number) {
    throw error("its external data has the {} '{}', which is no count of bytes; export the model again", entry.key(),
                text);
  }
  return *number;
}

}  // namespace

Tensor TensorReader::take(onnx::TensorProto& proto) {
  if (proto.data_type() <= onnx::TensorProto::UNDEFINED) {
    throw error("the tensor '{}' has no element type; export the model again", proto.name());
  }
  const DType dtype = dtype_of_onnx(proto.data_type());
  if (dtype == DType::Unknown) {
    embed(proto);
    return {};
  }
  std::optional<Bytes> bytes = take_stored_apart(proto);
  const bool in_place = bytes.has_value();
  if (!bytes) bytes = take_stored_inside(proto, dtype);
  Shape shape(proto.dims().begin(), proto.dims().end());
  proto.clear_dims();
  proto.clear_data_type();
  proto.clear_raw_data();
  proto.clear_data_location();
  Tensor tensor;
  try {
    tensor = {dtype, std::move(shape), *bytes};
  } catch (const Error& failure) {
    throw error("tensor '{}': {}; export the model again", proto.name(), failure.what());
  }
  if (in_place && tensor.bytes().view.data() == bytes->view.data()) return tensor;
  set_aside(bytes->view);
  return spilled(std::move(tensor));
}

void TensorReader::embed(onnx::TensorProto& proto) {
  if (const std::optional<Bytes> bytes = take_stored_apart(proto)) proto.set_raw_data(std::string(as_text(*bytes)));
}

void TensorReader::embed(onnx::SparseTensorProto& proto) {
  if (proto.has_values()) embed(*proto.mutable_values());
  if (proto.has_indices()) embed(*proto.mutable_indices());
}

void TensorReader::embed(onnx::AttributeProto& proto) {
  if (proto.has_t()) embed(*proto.mutable_t());
  if (proto.has_sparse_tensor()) embed(*proto.mutable_sparse_tensor());
  if (proto.has_g()) embed(*proto.mutable_g());
  for (auto& tensor : *proto.mutable_tensors()) embed(tensor);
  for (auto& tensor : *proto.mutable_sparse_tensors()) embed(tensor);
  for (auto& graph : *proto.mutable_graphs()) embed(graph);
}

void TensorReader::embed(onnx::GraphProto& proto) {
  for (auto& tensor : *proto.mutable_initializer()) embed(tensor);
  for (auto& tensor : *proto.mutable_sparse_initializer()) embed(tensor);
  for (auto& node : *proto.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) embed(attribute);
  }
}

void TensorReader::embed(onnx::FunctionProto& proto) {
  for (auto& attribute : *proto.mutable_attribute_proto()) embed(attribute);
  for (auto& node : *proto.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) embed(attribute);
  }
}

std::optional<Bytes> TensorReader::take_stored_apart(onnx::TensorProto& proto) {
  std::optional<Bytes> bytes;
  if (auto entry = raw_data_.extract(&proto)) bytes = std::move(entry.mapped());
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    bytes = at_place(fmt::format("tensor '{}'", proto.name()), [&] { return external(proto); });
    proto.clear_data_location();
  }
  proto.clear_external_data();
  return bytes;
}

Bytes TensorReader::external(const onnx::TensorProto& proto) {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_count_in(entry);
    if (entry.key() == "length") length = byte_count_in(entry);
  }
  const Bytes& whole = file(location);
  const uint64_t size = whole.view.size();
  if (!length) {
    const DType dtype = dtype_of_onnx(proto.data_type());
    length = dtype == DType::Unknown ? size - std::min(size, offset)
                                     : byte_count(dtype, Shape(proto.dims().begin(), proto.dims().end()));
  }
  if (offset > size || *length > size - offset) {
    throw error("its {} bytes at offset {} pass the end of '{}', which has {}; download or export that file again",
                *length, offset, location, size);
  }
  return whole.slice(offset, *length);
}

const Bytes& TensorReader::file(const std::string& location) {
  if (!folder_) throw error("its data is in the file '{}'; pass the model's path instead of its bytes", location);
  // Judged by the text alone, because caches of models link each file to a blob elsewhere.
  const Path relative = Path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." || location.find('\0') != location.npos) {
    throw error("its external data '{}' is not inside the model's folder; save the model with its data beside it",
                location);
  }
  const Path path = *folder_ / relative;
  if (const auto found = files_.find(path); found != files_.end()) return found->second;
  std::error_code failure;
  if (!std::filesystem::exists(path, failure) && !failure) {
    throw error("its external data '{}' is missing; put that file beside the model", location);
  }
  return files_.emplace(path, map_file(path)).first->second;
}

}  // namespace bitwright::onnx_format
