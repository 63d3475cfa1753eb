#include <onnx/defs/schema.h>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/numerics/halves.h"

namespace bitwright::onnx_format {
namespace {

using Parameter = onnx::OpSchema::FormalParameter;

/// Before this, BatchNormalization's statistics have the type of its data.
constexpr int64_t kOpsetWithWideStatistics = 15;

DType type_of(const Graph& graph, ValueId id) { return id != kNone ? graph.values[id].dtype : DType::Bool; }
bool is_real(DType type) { return type == DType::Float32 || is_half(type); }

/// The last parameter of a schema may repeat.
const Parameter& parameter(const std::vector<Parameter>& all, size_t index) {
  return all[std::min(index, all.size() - 1)];
}

bool allows(const Parameter& own, DType type) {
  const std::string wanted = fmt::format("tensor({})", to_text(type));
  return std::ranges::any_of(own.GetTypes(), [&](onnx::DataType listed) { return *listed == wanted; });
}

std::vector<int> float32_ports(const Graph& graph, const std::vector<ValueId>& ids) {
  std::vector<int> ports;
  for (int i = 0; i < std::ssize(ids); ++i) {
    if (type_of(graph, ids[i]) == DType::Float32) ports.push_back(i);
  }
  return ports;
}

/// The ports that share the type variable of the first float input.
Retyping from_schema(const Graph& graph, const Node& node, const onnx::OpSchema& schema, DType type) {
  const std::string refusal = fmt::format("ONNX has no {} form of it in the model's opset", to_text(type));
  const auto first = std::ranges::find_if(node.inputs, [&](ValueId id) { return is_real(type_of(graph, id)); });
  if (first == node.inputs.end() || schema.inputs().empty() || schema.outputs().empty()) {
    return {.obstacle = "it reads no float32 values"};
  }
  const Parameter& lead = parameter(schema.inputs(), first - node.inputs.begin());
  Retyping result{.obstacle = allows(lead, type) ? "" : refusal};
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (node.inputs[i] != kNone && parameter(schema.inputs(), i).GetTypeStr() == lead.GetTypeStr()) {
      result.inputs.push_back(i);
    }
  }
  for (int i = 0; i < std::ssize(node.outputs); ++i) {
    const Parameter& own = parameter(schema.outputs(), i);
    const DType declared = type_of(graph, node.outputs[i]);
    if (own.GetTypeStr() == lead.GetTypeStr() && declared == DType::Float32) {
      result.outputs.push_back(i);
    } else if (declared == DType::Unknown || (is_real(declared) && allows(own, type))) {
      result.obstacle = "the type of its output is not its input's";
    }
  }
  return result;
}

Retyping without_schema(const Graph& graph, const Node& node) {
  const auto untyped = [&](ValueId id) { return type_of(graph, id) == DType::Unknown; };
  const bool unknown = std::ranges::any_of(node.inputs, untyped) || std::ranges::any_of(node.outputs, untyped);
  Retyping result{float32_ports(graph, node.inputs), float32_ports(graph, node.outputs),
                  unknown ? "the types of its values are not known" : ""};
  if (const FusedOp* fused = fused_op(node)) {
    result.reads_weights = true;
    std::erase_if(result.outputs, [&](int i) {
      return i < std::ssize(fused->outputs) && fused->outputs[i] == FusedOp::Output::Statistic;
    });
  }
  return result;
}

Retyping of_cast(const Graph& graph, const Node& node) {
  const DType from = type_of(graph, node.input(0));
  if (!is_real(from)) {
    return {.obstacle = "it reads no float32 values", .counts = is_integer(from) && bits_of(from) > 8};
  }
  return {.inputs = {0}, .outputs = float32_ports(graph, node.outputs)};
}

int64_t fixed_elements(const Value& value) {
  double count = 1;
  for (const Dim& dim : value.shape.value_or(Dims{})) count *= static_cast<double>(std::max<int64_t>(dim.size, 1));
  return static_cast<int64_t>(std::min(count, 0x1p62));
}

int64_t terms_of(const Graph& graph, const Node& node) {
  const bool sums = node.is("GlobalAveragePool") || node.is("AveragePool") || node.is("ReduceMean") ||
                    node.is("ReduceSum") || node.is("ReduceSumSquare") || node.is("ReduceL1") || node.is("ReduceL2");
  if (!sums || node.input(0) == kNone || node.outputs.empty() || node.outputs[0] == kNone) return 0;
  const Value& output = graph.values[node.outputs[0]];
  return output.shape ? fixed_elements(graph.values[node.inputs[0]]) / fixed_elements(output) : 0;
}

}  // namespace

Retyping retyping(const Graph& graph, const Node& node, DType type) {
  if (node.is("Cast")) return of_cast(graph, node);
  if (!node.bodies().empty()) return {.obstacle = "its bodies keep the types of their inputs and outputs"};
  const auto opset = graph.opsets.find(node.domain);
  const int version = opset != graph.opsets.end() ? static_cast<int>(opset->second) : 0;
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op, version, node.domain);
  if (schema == nullptr) return without_schema(graph, node);
  Retyping result = from_schema(graph, node, *schema, type);
  result.terms = terms_of(graph, node);
  if (node.is("BatchNormalization") && version < kOpsetWithWideStatistics) {
    result.obstacle = fmt::format("its statistics cannot stay float32 before opset {}", kOpsetWithWideStatistics);
  }
  const auto* filler = node.is("ConstantOfShape") ? node.find<Tensor>("value") : nullptr;
  if (filler != nullptr && filler->dtype() == DType::Float32) result.filler = *filler;
  return result;
}

}  // namespace bitwright::onnx_format
