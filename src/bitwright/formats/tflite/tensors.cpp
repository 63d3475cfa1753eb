#include "bitwright/formats/tflite/tensors.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/quantization.h"

namespace bitwright::tflite_format {
namespace {

constexpr size_t kMaxRank = 64;

std::string type_name(DType dtype) {
  std::string name(to_text(dtype));
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return name;
}

bool is_open(const Shape& shape) {
  return std::ranges::any_of(shape, [](int64_t size) { return size < 0; });
}

Shape with_ones(Shape shape) {
  std::ranges::replace_if(shape, [](int64_t size) { return size < 0; }, 1);
  return shape;
}

/// The signature where there is one, with -1 for each open size.
Shape declared_shape(const Record& tensor) {
  const auto& signature = tensor.get<Integers>("shape_signature");
  Shape shape = signature.empty() ? tensor.get<Integers>("shape") : signature;
  std::ranges::replace_if(shape, [](int64_t size) { return size < 0; }, -1);
  return shape;
}

void read_data(Value& value, const Record& tensor, const Bytes& data) {
  const auto& shape = tensor.get<Integers>("shape");
  if (value.dtype == DType::Unknown || tensor.has("sparsity") || tensor.has("compression_type")) {
    value.data = Tensor(DType::UInt8, {std::ssize(data.view)}, data);
  } else {
    value.set_data(Tensor(value.dtype, shape, data));
  }
}

/// Leaves the file's shape and signature alone while they still describe the value.
void write_shape(Record& tensor, const Value& value) {
  if (!value.shape) {
    tensor.set("shape", Integers{});
    tensor.erase("shape_signature");
    tensor.erase("has_rank");
    return;
  }
  const Shape sizes = sizes_of(*value.shape);
  if (!tensor.fields.empty() && sizes == declared_shape(tensor)) return;
  tensor.set("shape", with_ones(sizes));
  tensor.erase("shape_signature");
  if (is_open(sizes)) tensor.set("shape_signature", sizes);
  if (sizes.empty()) tensor.set("has_rank", int64_t{1});
}

}  // namespace

bool has_side_tensors(const Record& details) {
  return details.table == "BlockwiseQuantization" || details.table == "MultiAxisQuantization";
}

bool is_packed(const Value& value) {
  return value.data && (value.data.dtype() != value.dtype || value.data.shape() != value.static_shape());
}

Value to_value(Record tensor, bool computed) {
  const Shape shape = declared_shape(tensor);
  if (shape.size() > kMaxRank) throw error("it has {} axes, and the limit is {}", shape.size(), kMaxRank);
  const bool no_elements = element_count(with_ones(shape)) == 0 && !is_open(shape);

  Value value{.name = tensor.take<std::string>("name"),
              .dtype = dtype_named(lower_case(tensor.get<std::string>("type"))).value_or(DType::Unknown),
              .shape = to_dims(shape)};
  const auto data = tensor.take<Bytes>("data");
  const bool stores_nothing = (no_elements || tensor.has("sparsity")) && !computed && !tensor.has("is_variable");
  if (!data.view.empty() || stores_nothing) read_data(value, tensor, data);

  Record quantization = tensor.take_child("quantization");
  read_quantization(value, quantization);
  if (!quantization.fields.empty()) tensor.set_child("quantization", std::move(quantization));
  value.extra = pack(tensor);
  return value;
}

Record to_tensor(const Value& value, bool computed) {
  Record tensor = unpack(value.extra);
  write_shape(tensor, value);
  tensor.set("name", value.stored_name.value_or(value.name));

  const std::string stored_type = tensor.get<std::string>("type");
  if (value.dtype != DType::Unknown) tensor.set("type", type_name(value.dtype));
  if (!tensor.has("type")) throw error("its type is not known");

  Record quantization = tensor.take_child("quantization");
  if (tensor.get<std::string>("type") != stored_type) quantization = {};
  write_quantization(quantization, value);
  if (!quantization.fields.empty()) tensor.set_child("quantization", std::move(quantization));

  if (value.data) tensor.set("data", value.data.bytes());
  if (value.data && !is_packed(value)) {
    tensor.erase("sparsity");
    tensor.erase("compression_type");
  }
  if (!value.data && !computed && value.extra.empty()) tensor.set("is_variable", int64_t{1});
  return tensor;
}

}  // namespace bitwright::tflite_format
