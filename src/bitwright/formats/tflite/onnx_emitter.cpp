#include "bitwright/formats/tflite/onnx_emitter.h"

#include <algorithm>
#include <array>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/traits.h"

namespace bitwright::tflite_format {
namespace {

/// ONNX's number for an element type.
int64_t cast_code(DType dtype) {
  using enum DType;
  constexpr std::array kInOrder{Unknown, Float32, UInt8,   Int8,   UInt16, Int16,   Int32,   Int64,   Unknown,
                                Bool,    Float16, Float64, UInt32, UInt64, Unknown, Unknown, BFloat16};
  const auto* found = std::ranges::find(kInOrder, dtype);
  if (dtype == Unknown || found == kInOrder.end()) throw Refusal{fmt::format("it makes {}", to_text(dtype))};
  return found - kInOrder.begin();
}

}  // namespace

ValueId operand(const Node& node, size_t index) {
  if (node.input(index) == kNone) throw Refusal{fmt::format("its input {} is missing", index)};
  return node.input(index);
}

DType Emitter::type(ValueId id) const { return value(id).encoding ? DType::Float32 : value(id).dtype; }

int Emitter::rank(ValueId id) const {
  if (!value(id).shape) throw Refusal{fmt::format("the rank of '{}' is not known", value(id).name)};
  return value(id).rank();
}

int64_t Emitter::axis(ValueId id, int64_t index) const {
  const int count = rank(id);
  if (index < -count || index >= count) throw Refusal{fmt::format("'{}' has no axis {}", value(id).name, index)};
  return index < 0 ? index + count : index;
}

int64_t Emitter::size(ValueId id, int64_t index) const {
  const std::optional<Dims>& shape = value(id).shape;
  return shape ? (*shape)[axis(id, index)].size : -1;
}

int64_t Emitter::fixed_size(ValueId id, int64_t index) const {
  const int64_t found = size(id, index);
  if (found <= 0) throw Refusal{fmt::format("axis {} of '{}' is open or empty", index, value(id).name)};
  return found;
}

Ints Emitter::integers(ValueId constant) const {
  if (!is_constant(constant)) throw Refusal{fmt::format("'{}' is computed at run time", value(constant).name)};
  return value(constant).data.to_vector<int64_t>();
}

int64_t Emitter::integer(ValueId constant) const {
  const Ints numbers = integers(constant);
  if (numbers.size() != 1) throw Refusal{fmt::format("'{}' is not one number", value(constant).name)};
  return numbers[0];
}

DType Emitter::result_type(const std::string& op, const Values& inputs) const {
  if (op == "Equal" || op.starts_with("Less") || op.starts_with("Greater")) return DType::Bool;
  if (op == "Shape" || op == "Size" || op.starts_with("Arg")) return DType::Int64;
  return type(inputs[op == "Where" ? 1 : 0]);
}

ValueId Emitter::op(const std::string& op, Values inputs, Attributes attributes) {
  const DType dtype = result_type(op, inputs);
  while (inputs.back() == kNone) inputs.pop_back();
  latest_ = builder_.op(op, std::move(inputs), std::move(attributes));
  value(latest_).dtype = dtype;
  return latest_;
}

ValueId Emitter::assign(ValueId output, ValueId result) {
  result = cast(result, type(output));
  const bool just_made = result == latest_ && graph().nodes.back().outputs == Values{result};
  if (!just_made) op("Identity", {result});
  graph().nodes.back().outputs = {output};
  value(output).body = builder_.body();
  return output;
}

ValueId Emitter::cast(ValueId x, DType to) {
  if (type(x) == to) return x;
  // Tensor::cast rounds where Cast truncates.
  if (is_constant(x) && is_integer(type(x)) && to == DType::Int64) return constant(value(x).data.cast(to));
  const ValueId y = op("Cast", {x}, {{"to", cast_code(to)}});
  value(y).dtype = to;
  return y;
}

ValueId Emitter::reshaped(ValueId x, const Ints& shape) {
  if (is_constant(x) && !value(x).encoding) {
    const Tensor data = value(x).data;
    if (shape == Ints{-1}) return constant(data.reshaped({data.size()}));
    if (shape.empty() && data.size() == 1) return constant(data.reshaped({}));
  }
  return op("Reshape", {x, list(shape)});
}

ValueId Emitter::transposed(ValueId x, const Ints& order) {
  if (value(x).shape && rank(x) != std::ssize(order)) {
    throw Refusal{fmt::format("'{}' has rank {}, not {}", value(x).name, rank(x), order.size())};
  }
  return is_constant(x) ? transposed_constant(x, order) : op("Transpose", {x}, {{"perm", order}});
}

ValueId Emitter::transposed_constant(ValueId x, const Ints& order) {
  if (const auto found = transposes_.find({x, order}); found != transposes_.end()) return found->second;
  Value moved{.name = value(x).name + "_transposed", .encoding = value(x).encoding};
  const Tensor& data = value(x).data;
  const std::vector<int> axes(order.begin(), order.end());
  moved.set_data(bits_of(data.dtype()) == 4 ? data.cast(DType::Int8).transposed(axes).cast(data.dtype())
                                            : data.transposed(axes));
  if (moved.encoding && moved.encoding->scale.size() > 1) {
    Granularity& granularity = moved.encoding->scheme.granularity;
    const auto channel = std::ranges::find(axes, granularity.channel_axis()) - axes.begin();
    granularity = Granularity::per_channel(static_cast<int>(channel));
  }
  const ValueId id = builder_.add(std::move(moved));
  value(id).body = kMainBody;
  return transposes_[{x, order}] = id;
}

ValueId Emitter::dequantized(ValueId x) {
  if (!is_constant(x)) return x;
  const Value codes = value(x);
  return codes.encoding ? builder_.constant(codes.name + "_real", dequantize(codes.data, *codes.encoding)) : x;
}

ValueId Emitter::joined(const Values& lists) {
  Ints all;
  for (const ValueId part : lists) {
    if (!is_constant(part)) return lists.size() == 1 ? part : op("Concat", lists, {{"axis", int64_t{0}}});
    std::ranges::copy(integers(part), std::back_inserter(all));
  }
  return list(all);
}

ValueId Emitter::entry(ValueId integers, int64_t index) {
  if (!is_constant(integers)) return int64(op("Gather", {integers, list({index})}));
  const Ints all = this->integers(integers);
  if (index >= std::ssize(all)) throw Refusal{fmt::format("'{}' is too short", value(integers).name)};
  return list({all[index]});
}

ValueId Emitter::extent(ValueId x, int64_t index) {
  if (size(x, index) >= 0) return list({size(x, index)});
  Attributes span{{"start", index}};
  if (index != -1) span.emplace_back("end", index + 1);
  return op("Shape", {x}, span);
}

Bodies Emitter::nested(const std::function<Values()>& fill) {
  const BodyId outer = builder_.body();
  const auto body = static_cast<BodyId>(graph().bodies.size());
  graph().bodies.emplace_back();
  builder_.enter(body);
  for (const ValueId result : fill()) {
    const ValueId copy = op("Identity", {result});
    graph().bodies[body].outputs.push_back(copy);
  }
  builder_.enter(outer);
  return {{body}};
}

ValueId Emitter::activated(const Node& node, ValueId x) {
  enum Activation : uint8_t { None, Relu, ReluN1To1, Relu6, Tanh };
  switch (const auto code = node.get<int64_t>(kFused)) {
    case None:
      return x;
    case Relu:
      return type(x) == DType::Int64 ? op("Max", {x, number(0, x)}) : op("Relu", {x});
    case ReluN1To1:
      return clipped(x, -1, 1);
    case Relu6:
      return clipped(x, 0, 6);
    case Tanh:
      return op("Tanh", {x});
    default:
      throw Refusal{fmt::format("it has the fused activation {}", code)};
  }
}

}  // namespace bitwright::tflite_format
