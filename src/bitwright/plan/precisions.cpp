#include "bitwright/plan/precisions.h"

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/plan.h"

namespace bitwright {
namespace {

/// The width of the codes in the first input with this role; 0 if it holds none.
int code_bits(const Graph& typed, const Node& node, const Traits& traits, Role role) {
  const std::vector<int> inputs = traits.all(node, role);
  if (inputs.empty()) return 0;
  const Value& value = typed.values[node.inputs[inputs[0]]];
  return value.encoding ? bits_of(value.dtype) : 0;
}

/// `outputs` stand for the node's own.
std::string precision_of(const Graph& typed, const Node& node, const Traits& traits,
                         const std::vector<ValueId>& outputs) {
  int data = code_bits(typed, node, traits, Role::Data);
  if (traits.table_slot >= 0 && !typed.values[outputs.at(0)].encoding) {
    const Value& table = typed.values[node.inputs[traits.table_slot]];
    if (table.encoding) return fmt::format("w{}", bits_of(table.dtype));
  }
  if (traits.weighted()) {
    if (const int weight = code_bits(typed, node, traits, Role::Weight)) {
      const auto& input = typed.values[node.inputs[traits.find(Role::Data)]].encoding;
      if (input && input->dynamic()) return "dynamic";
      if (data == 0) return fmt::format("w{}", weight);
      return weight == 8 && data == 8 ? "int8" : fmt::format("w{}a{}", weight, data);
    }
    data = 0;
  }
  DType real = DType::Unknown;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNone || traits.roles[i] == Role::ShapeOnly) continue;
    const DType type = typed.values[node.inputs[i]].dtype;
    if (is_float(type) && (data == 0 || traits.roles[i] == Role::Data)) real = type;
  }
  for (const ValueId output : outputs) {
    if (output != kNone && is_float(typed.values[output].dtype)) real = typed.values[output].dtype;
  }
  if (real != DType::Unknown) return std::string(real == DType::Float32 ? kFloat : to_text(real));
  return data != 0 ? fmt::format("int{}", data) : std::string(kNoPrecision);
}

/// The following clamp, if that turns the result of a node that reads codes into codes again.
NodeId absorbed_clamp(const Graph& typed, const Uses& uses, const Format& format, const Node& node) {
  if (node.outputs.size() != 1 || node.outputs[0] == kNone || typed.values[node.outputs[0]].encoding) return kNone;
  const NodeId next = uses.only_reader(node.outputs[0]);
  if (next == kNone || format.traits(typed, typed.nodes[next]).kind != OpKind::Clamp) return kNone;
  return typed.values[typed.nodes[next].outputs.at(0)].encoding ? next : kNone;
}

/// Whether it is an op such as QLinearConv, which takes bare codes and has its scales among its inputs.
bool takes_bare_codes(const Graph& typed, const Format& format, const Node& node) {
  if (node.input(0) == kNone || !format.is_quantized(typed, node)) return false;
  const Value& input = typed.values[node.inputs[0]];
  return !input.encoding && (input.dtype == DType::Unknown || (is_integer(input.dtype) && bits_of(input.dtype) == 8));
}

}  // namespace

std::vector<std::string> precisions_of(const Graph& typed, const Format& format) {
  const Uses uses(typed);
  std::vector<std::string> precisions(typed.nodes.size());
  for (NodeId id = 0; id < typed.node_count(); ++id) {
    const Node& node = typed.nodes[id];
    if (!precisions[id].empty()) continue;
    if (takes_bare_codes(typed, format, node)) {
      precisions[id] = "int8";
      continue;
    }
    const Traits traits = format.traits(typed, node);
    const bool reads_codes = code_bits(typed, node, traits, Role::Data) != 0;
    const NodeId clamp = reads_codes ? absorbed_clamp(typed, uses, format, node) : kNone;
    precisions[id] = precision_of(typed, node, traits, typed.nodes[clamp != kNone ? clamp : id].outputs);
    if (clamp != kNone) precisions[clamp] = precisions[id];
  }
  return precisions;
}

}  // namespace bitwright
