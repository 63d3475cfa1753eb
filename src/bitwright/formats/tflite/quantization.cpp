#include "bitwright/formats/tflite/quantization.h"

#include <algorithm>
#include <cmath>

#include "bitwright/base/text.h"

namespace bitwright::tflite_format {
namespace {

bool all_zero(const Integers& numbers) {
  return std::ranges::all_of(numbers, [](int64_t number) { return number == 0; });
}

Encoding make_encoding(const Value& value, DType type, Granularity granularity, Floats scale, Integers zero_point) {
  for (const float step : scale) {
    if (!std::isfinite(step) || step < 0) throw error("it has a scale of {}", step);
  }
  Scheme scheme = Scheme::of(type);
  scheme.symmetric = value.data && is_signed(type) && all_zero(zero_point);
  scheme.granularity = std::move(granularity);
  scheme.rounding = Rounding::HalfAway;
  return {std::move(scheme), std::move(scale), std::move(zero_point)};
}

Granularity granularity_of(const Value& value, const Record& quantization) {
  const int64_t count = std::ssize(quantization.get<Floats>("scale"));
  if (count == 1) return {};
  // Old converters gave a bias the axis of its filter.
  const int64_t axis = value.rank() == 1 ? 0 : quantization.integer("quantized_dimension");
  const Shape shape = sizes_of(value.shape.value_or(Dims{}));
  if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != count) {
    throw error("it has {} scales for axis {} of {}", count, axis, to_text(shape));
  }
  return Granularity::per_channel(static_cast<int>(axis));
}

std::optional<Encoding> affine_encoding(const Value& value, DType type, const Record& quantization) {
  const auto& scale = quantization.get<Floats>("scale");
  // A single scale of 0 is how some converters say that there is none.
  if (scale.empty() || scale == Floats{0}) return std::nullopt;
  Integers zero_point = quantization.get<Integers>("zero_point");
  if (zero_point.size() <= 1) zero_point = Integers(scale.size(), zero_point.empty() ? 0 : zero_point[0]);
  if (zero_point.size() != scale.size()) {
    throw error("it has {} but {}", counted(scale.size(), "scale"), counted(zero_point.size(), "zero point"));
  }
  return make_encoding(value, type, granularity_of(value, quantization), scale, std::move(zero_point));
}

Granularity blocks_on_last_axis(int rank, int64_t size) {
  Granularity granularity{Shape(rank, 1)};
  granularity.block.back() = size;
  return granularity;
}

/// Only the form that LiteRT runs: symmetric blocks along the last axis, with float16 scales.
std::optional<Encoding> block_encoding(const Value& value, const Record& details) {
  const Record& scales = details.child("scales");
  const int64_t size = details.integer("block_size");
  const std::optional<Shape> shape = value.static_shape();
  if (details.table != "BlockwiseQuantization" || details.has("zero_points") || details.has("block_shape") ||
      scales.get<std::string>("type") != "FLOAT16" || !shape || shape->empty()) {
    return std::nullopt;
  }
  if (size <= 0 || shape->back() % size != 0) throw error("blocks of {} do not divide {}", size, to_text(*shape));
  const int64_t count = element_count(*shape) / size;
  return make_encoding(value, value.dtype, blocks_on_last_axis(value.rank(), size),
                       Tensor(DType::Float16, {count}, scales.get<Bytes>("data")).to_vector<float>(), Integers(count));
}

Record block_details(const Value& value, const Encoding& encoding) {
  const Granularity& granularity = encoding.scheme.granularity;
  const Shape shape = value.static_shape().value_or(Shape{});
  const int64_t size = granularity.block.back();
  if (shape.empty() || size <= 0 || granularity != blocks_on_last_axis(value.rank(), size) ||
      shape.back() % size != 0 || !all_zero(encoding.zero_point)) {
    throw error("the format holds only symmetric blocks that divide the last axis, not {}", to_text(encoding));
  }
  const Shape blocks = granularity.blocks(shape);
  Record scales;
  scales.set("name", value.name + "_scales");
  scales.set("type", "FLOAT16");
  scales.set("shape", blocks);
  scales.set("data", Tensor(blocks, encoding.scale).cast(DType::Float16).bytes());

  Record details{.table = "BlockwiseQuantization"};
  details.set("block_size", size);
  details.set_child("scales", std::move(scales));
  return details;
}

}  // namespace

void read_quantization(Value& value, Record& quantization) {
  if (quantization.get<Floats>("min").size() == 1 && quantization.get<Floats>("max").size() == 1) {
    value.range = Range{quantization.take<Floats>("min")[0], quantization.take<Floats>("max")[0]};
  }
  if (!is_integer(value.dtype)) return;
  value.encoding = quantization.has("details") ? block_encoding(value, quantization.child("details"))
                                               : affine_encoding(value, value.dtype, quantization);
  if (!value.encoding) return;
  for (const char* name : {"scale", "zero_point", "details"}) quantization.erase(name);
  if (!value.encoding->scheme.granularity.per_tensor()) quantization.erase("quantized_dimension");
}

void write_quantization(Record& quantization, const Value& value) {
  if (value.range) {
    quantization.set("min", Floats{value.range->min});
    quantization.set("max", Floats{value.range->max});
  }
  if (!value.encoding || value.encoding->scale.empty()) return;
  const Encoding& encoding = *value.encoding;
  const int axis = encoding.scheme.granularity.channel_axis();
  for (const char* name : {"scale", "zero_point", "details"}) quantization.erase(name);
  if (axis < 0 && !encoding.scheme.granularity.per_tensor()) {
    quantization.erase("quantized_dimension");
    quantization.set_child("details", block_details(value, encoding));
    return;
  }
  quantization.set("scale", encoding.scale);
  quantization.set("zero_point", encoding.zero_point.empty() ? Integers(encoding.scale.size()) : encoding.zero_point);
  if (axis >= 0) quantization.set("quantized_dimension", int64_t{axis});
}

std::optional<Encoding> recorded_encoding(const Value& value, DType type) {
  const Record tensor = unpack(value.extra);
  return affine_encoding(value, type, tensor.child("quantization"));
}

void record_encoding(Value& value) {
  Record tensor = unpack(value.extra);
  tensor.erase("quantization");
  value.range.reset();
  if (value.encoding) {
    Record quantization;
    write_quantization(quantization, value);
    Floats low;
    Floats high;
    for (size_t block = 0; block < value.encoding->scale.size(); ++block) {
      low.push_back(value.encoding->range(block).min);
      high.push_back(value.encoding->range(block).max);
    }
    quantization.set("min", std::move(low));
    quantization.set("max", std::move(high));
    // As a reader would find it.
    read_quantization(value, quantization);
    tensor.set_child("quantization", std::move(quantization));
  }
  value.encoding.reset();
  value.extra = pack(tensor);
}

}  // namespace bitwright::tflite_format
