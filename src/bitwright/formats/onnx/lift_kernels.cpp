#include "bitwright/formats/onnx/lift_kernels.h"

#include <ranges>

#include "bitwright/formats/onnx/traits.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/plan/target.h"

namespace bitwright::onnx_format {
namespace {

/// No tensor if the node is no such move.
Tensor moved(const Graph& graph, const Node& node, const Tensor& data) {
  if (node.is("Transpose") && (data.rank() < 2 || node.get<Shape>("perm") == Shape{0, 1})) return data;
  if (node.is("Transpose") && data.rank() == 2 && node.get("perm", Shape{1, 0}) == Shape{1, 0}) {
    return transposed(Value{.data = data}).data;
  }
  const Tensor* sizes = graph.constant(node.input(1));
  if (sizes == nullptr || sizes->dtype() != DType::Int64) return {};
  const Shape shape = sizes->to_vector<int64_t>();
  if (std::ranges::any_of(shape, [](int64_t size) { return size <= 0; })) return {};
  return node.is("Reshape") && element_count(shape) == data.size() ? data.reshaped(shape) : Tensor{};
}

}  // namespace

void fold_layouts(Graph& graph) {
  // Backwards, as one move may follow another.
  std::vector<bool> is_parameter(graph.values.size());
  for (const Node& node : graph.nodes | std::views::reverse) {
    const bool moves = node.is("Transpose") && node.outputs.size() == 1 && node.outputs[0] != kNone;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool own =
          i > 0 ? is_quantized(graph, node) : node.is("Gather") || (moves && is_parameter[node.outputs[0]]);
      if (own && node.inputs[i] != kNone) is_parameter[node.inputs[i]] = true;
    }
  }
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return is_quantized(graph, node); })) return;
  for (Node& node : graph.nodes) {
    const Tensor* data = graph.constant(node.input(0));
    if (data == nullptr || node.outputs.size() != 1 || node.outputs[0] == kNone) continue;
    const bool is_codes = is_integer(data->dtype()) && bits_of(data->dtype()) <= 8;
    if (!is_codes && !is_parameter[node.outputs[0]]) continue;
    if (Tensor result = moved(graph, node, *data)) {
      graph.values[node.outputs[0]].set_data(std::move(result));
      node.remove();
    }
  }
}

Node KernelReader::producer(ValueId id, std::string_view op) const {
  if (id == kNone || id >= known_ || uses_.producer(id) == kNone) return {};
  const Node& node = graph().nodes[uses_.producer(id)];
  return node.op == op ? node : Node{};
}

Tensor KernelReader::constant(ValueId id) const { return id != kNone ? graph().values[id].data : Tensor{}; }

std::optional<Value> KernelReader::encoded(const Tensor& codes, const Tensor& scale, const Tensor& zero_point,
                                           int axis) {
  if (!is_integer(codes.dtype()) || bits_of(codes.dtype()) > 8 || scale.dtype() != DType::Float32) return {};
  Encoding encoding{Scheme::of(codes.dtype()), scale.to_vector<float>(), std::vector<int64_t>(scale.size())};
  if (scale.size() != 1) {
    if (axis < 0 || axis >= codes.rank() || codes.shape()[axis] != scale.size()) return {};
    encoding.scheme.granularity = Granularity::per_channel(axis);
  }
  if (zero_point) {
    if (zero_point.size() != 1 && zero_point.size() != scale.size()) return {};
    encoding.zero_point = zero_point.to_vector<int64_t>();
    encoding.zero_point.resize(scale.size(), encoding.zero_point.at(0));
  }
  Value value{.encoding = std::move(encoding)};
  value.set_data(codes);
  return value;
}

ValueId KernelReader::add(Value constant, ValueId codes, const std::vector<ValueId>& parts) {
  std::vector<ValueId> key = parts;
  key.push_back(codes);
  const auto [entry, is_new] = added_.try_emplace(key);
  if (is_new) {
    builder_.enter(kMainBody);
    constant.name = graph().values[codes].name;
    entry->second = builder_.add(std::move(constant));
    builder_.swap_names(entry->second, codes);
  }
  return entry->second;
}

void KernelReader::replace(NodeId id, Node node) {
  Node& old = graph().nodes[id];
  node.outputs = old.outputs;
  node.body = old.body;
  node.absorbed.push_back({graph().label(old).name, qualified_op(old)});
  for (const ValueId output : node.outputs) {
    if (output == kNone || graph().values[output].encoding || is_half(graph().values[output].dtype)) continue;
    graph().values[output].dtype = DType::Float32;
  }
  old = std::move(node);
}

}  // namespace bitwright::onnx_format
