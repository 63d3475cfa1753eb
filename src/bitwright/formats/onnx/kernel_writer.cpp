#include "bitwright/formats/onnx/kernel_writer.h"

#include "bitwright/base/spill.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/types.h"

namespace bitwright::onnx_format {

bool KernelWriter::has(const std::string& op) const {
  return tuned() && target_.allows(fmt::format("{}.{}", kMicrosoft, op));
}

Node KernelWriter::open(NodeId id) {
  open_ = id;
  builder_.enter(graph().nodes[id].body);
  return graph().nodes[id];
}

ValueId KernelWriter::value(const std::string& name, DType type) { return builder_.add(Value{name, type}); }

ValueId KernelWriter::add(Node node) {
  const Node& old = graph().nodes[open_];
  if (std::exchange(names_next_, false)) node.name = old.name;
  if (!node.domain.empty()) graph().opsets.try_emplace(node.domain, 1);
  if (node.outputs.empty()) {
    const std::string stem = old.outputs.at(0) != kNone ? graph().values[old.outputs[0]].name : old.name;
    node.outputs = {value(stem + "_" + lower_case(node.op), DType::Unknown)};
  }
  return graph().nodes[builder_.add(std::move(node))].outputs[0];
}

ValueId KernelWriter::op(const std::string& op, std::vector<ValueId> inputs, Attributes attributes) {
  return add({.op = op, .inputs = std::move(inputs), .attributes = std::move(attributes)});
}

ValueId KernelWriter::to_float(ValueId codes) {
  return op("Cast", {codes}, {{"to", int64_t{onnx_type(DType::Float32)}}});
}

void KernelWriter::close(ValueId result) {
  Node last = std::move(graph().nodes.back());
  graph().nodes.pop_back();
  std::ranges::replace(last.outputs, result, graph().nodes[open_].outputs.at(0));
  replace(std::move(last));
}

void KernelWriter::replace(Node node) {
  Graph& all = graph();
  if (!node.domain.empty()) all.opsets.try_emplace(node.domain, 1);
  const Node old = std::exchange(all.nodes[open_], std::move(node));
  for (const ValueId id : old.inputs) {
    if (all.constant(id) == nullptr || !all.values[id].encoding || uses_.returned(id)) continue;
    if (std::ranges::count(all.nodes[open_].inputs, id) > 0) continue;
    set_aside(all.values[id].data);
    if (++readers_gone_[id] < uses_.readers(id).size()) continue;
    all.values[id].data = {};
    all.values[id].encoding.reset();
    std::erase(all.main().inputs, id);
  }
}

ValueId KernelWriter::constant(Value value) {
  const BodyId body = builder_.body();
  builder_.enter(kMainBody);
  value.stored_name.reset();
  value.data = spilled(std::move(value.data));
  const ValueId id = builder_.add(std::move(value));
  builder_.enter(body);
  return id;
}

ValueId KernelWriter::constant(const std::string& name, Tensor data) {
  Value value{.name = name};
  value.set_data(std::move(data));
  return constant(std::move(value));
}

ValueId KernelWriter::folded(const std::string& op, std::vector<ValueId> inputs, Attributes attributes) {
  const BodyId body = builder_.body();
  builder_.enter(kMainBody);
  const ValueId id = this->op(op, std::move(inputs), std::move(attributes));
  builder_.enter(body);
  return id;
}

std::vector<ValueId> KernelWriter::constants(const std::string& name, const PackedMatrix& packed) {
  std::vector ids{constant(name + "_codes", packed.codes), constant(name + "_scale", packed.scales)};
  if (packed.zero_points) ids.push_back(constant(name + "_zero_point", packed.zero_points));
  return ids;
}

Encoding as_unsigned(Encoding encoding) {
  const int64_t shift = -Scheme::of(encoding.scheme.type).lowest();
  for (int64_t& zero : encoding.zero_point) zero += shift;
  encoding.scheme = {.type = DType::UInt8, .granularity = encoding.scheme.granularity};
  return encoding;
}

bool has_zero_points(const Encoding& encoding) {
  return std::ranges::any_of(encoding.zero_point, [](int64_t zero) { return zero != 0; });
}

}  // namespace bitwright::onnx_format
