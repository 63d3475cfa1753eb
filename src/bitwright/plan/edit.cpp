#include "bitwright/plan/edit.h"

#include "bitwright/base/text.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"

namespace bitwright {
namespace {

/// Not so a value whose scale is chosen at run time.
bool has_scale(const Value& value) { return value.encoding && !value.encoding->scale.empty(); }

ValueId quantized_value(const Graph& graph, const std::string& name) {
  const Uses uses(graph);
  std::vector<std::string> names;
  bool exists = false;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Value& value = graph.values[id];
    exists = exists || value.name == name;
    if (!has_scale(value) || (!uses.used(id) && uses.producer(id) == kNone)) continue;
    if (value.name == name) return id;
    names.push_back(value.name);
  }
  if (names.empty()) throw error("'{}' has no scale, and neither has any other tensor; quantize the model first", name);
  if (exists) throw error("the tensor '{}' is not quantized{}", name, suggestion(name, names));
  throw error("the model has no tensor named '{}'{}", name, suggestion(name, names));
}

void require_fit(const Value& value, const Encoding& encoding) {
  const Scheme all = Scheme::of(value.dtype);
  for (const int64_t zero : encoding.zero_point) {
    if (zero >= all.lowest() && zero <= all.highest()) continue;
    throw error("'{}' is {}, so its zero point cannot be {}; give {} to {}", value.name, to_text(value.dtype), zero,
                all.lowest(), all.highest());
  }
  if (encoding.scale.size() == 1) return;
  const Granularity& granularity = encoding.scheme.granularity;
  if (!value.data || element_count(granularity.blocks(value.data.shape())) != std::ssize(encoding.scale)) {
    throw error("'{}' has no axis that fits scales that are {}; copy from a tensor with one scale", value.name,
                to_text(encoding));
  }
}

/// The bias on the scale of `input` times `weight`. In double, as its codes have more digits than a float.
Value encoded_again(Value bias, const Encoding& input, const Encoding& weight) {
  const Encoding old = bias.encoding.value();
  Encoding& encoding = bias.encoding.emplace(Encoding{old.scheme});
  encoding.scheme.granularity = weight.scale.size() > 1 ? Granularity::per_channel(0) : Granularity{};
  for (const float scale : weight.scale) encoding.scale.push_back(input.scale.at(0) * scale);
  encoding.zero_point.assign(encoding.scale.size(), 0);

  std::vector<double> codes = bias.data.to_vector<double>();
  for (size_t i = 0; i < codes.size(); ++i) {
    const size_t block = i % old.scale.size();
    const double real = (codes[i] - static_cast<double>(old.zero_point[block])) * old.scale[block];
    codes[i] = std::round(real / encoding.scale[i % encoding.scale.size()]);
    if (!(std::abs(codes[i]) <= static_cast<double>(old.scheme.highest()))) {
      throw error("the bias '{}' would not fit {} at its new scale; give a larger scale", bias.name,
                  to_text(bias.dtype));
    }
  }
  bias.data = Tensor(bias.data.shape(), std::move(codes)).cast(bias.dtype);
  return bias;
}

void update_biases(Graph& graph, const Format& format, ValueId changed) {
  const Uses uses(graph);
  Builder builder(graph);
  std::map<ValueId, size_t> readers_gone;
  for (const Use& use : uses.readers(changed)) {
    Node& node = graph.nodes[use.node];
    const Traits traits = format.traits(graph, node);
    const auto encoded = [&](Role role) {
      const ValueId id = node.input(traits.find(role));
      return id != kNone && has_scale(graph.values[id]) ? id : kNone;
    };
    const ValueId input = encoded(Role::Data);
    const ValueId weight = encoded(Role::Weight);
    const ValueId bias = encoded(Role::Bias);
    if (input == kNone || weight == kNone || graph.constant(bias) == nullptr) continue;
    if (changed != input && changed != weight) continue;

    Value fresh = encoded_again(graph.values[bias], *graph.values[input].encoding, *graph.values[weight].encoding);
    // Of the layers that share a bias, the last one keeps it.
    if (++readers_gone[bias] == uses.readers(bias).size() && !uses.returned(bias)) {
      graph.values[bias] = std::move(fresh);
    } else {
      builder.enter(fresh.body);
      node.inputs[traits.find(Role::Bias)] = builder.add(Value{.name = fresh.name,
                                                               .dtype = fresh.dtype,
                                                               .shape = fresh.shape,
                                                               .data = fresh.data,
                                                               .encoding = fresh.encoding});
    }
  }
}

Graph with_encoding(Graph graph, const Format& format, ValueId id, const Encoding& given) {
  Value& value = graph.values[id];
  require_fit(value, given);
  Scheme scheme = value.encoding.value().scheme;
  scheme.granularity = given.scheme.granularity;
  value.encoding = Encoding{scheme, given.scale, given.zero_point};
  value.range.reset();
  update_biases(graph, format, id);
  return graph;
}

}  // namespace

void require_editable(const Graph& typed, const Format& format) {
  Graph real = typed;
  for (Value& value : real.values) {
    if (value.encoding) value.dtype = DType::Float32;
    value.encoding.reset();
  }
  for (const Node& node : real.nodes) {
    if (is_conversion(node) || !format.is_quantized(real, node)) continue;
    throw error("{} '{}' handles its own scales, which cannot be changed; quantize the float model again", node.op,
                real.label(node).name);
  }
}

Encoding shifted(Encoding encoding, DType type) {
  encoding.scheme.type = type;
  for (int64_t& zero : encoding.zero_point) zero += type == DType::UInt8 ? 128 : -128;
  return encoding;
}

Graph requantize(Graph typed, DType type) {
  if (type != DType::Int8 && type != DType::UInt8)
    throw usage_error("requantize to uint8 or int8, not {}", to_text(type));
  const DType from = type == DType::Int8 ? DType::UInt8 : DType::Int8;
  bool found = false;
  for (Value& value : typed.values) {
    if (!has_scale(value) || value.dtype != from) continue;
    found = true;
    value.dtype = type;
    value.encoding = shifted(*value.encoding, type);
    if (!value.data) continue;
    std::vector<std::byte> codes(value.data.bytes().view.begin(), value.data.bytes().view.end());
    for (std::byte& code : codes) code ^= std::byte{0x80};
    value.data = Tensor(type, value.data.shape(), Bytes::of(std::move(codes)));
  }
  if (!found)
    throw error("no tensor is quantized to {}, so there is nothing to turn into {}", to_text(from), to_text(type));
  return typed;
}

Graph force_encoding(Graph typed, const Format& format, const std::string& name, float scale, int64_t zero_point) {
  if (!std::isnormal(scale) || scale < 0) {
    throw usage_error("the scale of '{}' cannot be {}; give a positive number that float32 can hold", name, scale);
  }
  const ValueId id = quantized_value(typed, name);
  return with_encoding(std::move(typed), format, id, {{}, {scale}, {zero_point}});
}

Graph copy_encoding(Graph typed, const Format& format, const std::string& source, const std::string& destination) {
  const Encoding encoding = typed.values[quantized_value(typed, source)].encoding.value();
  const ValueId id = quantized_value(typed, destination);
  return with_encoding(std::move(typed), format, id, encoding);
}

}  // namespace bitwright
