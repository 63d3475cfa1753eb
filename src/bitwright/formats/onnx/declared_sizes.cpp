#include "bitwright/formats/onnx/declared_sizes.h"

#include "bitwright/base/text.h"

namespace bitwright::onnx_format {
namespace {

constexpr double kMostBytes = 64e9;

/// An open size counts as 1.
double least_elements(const Value& value) {
  double count = 1;
  if (!value.shape) return count;
  for (const Dim& dim : *value.shape) count *= dim.size < 0 ? 1 : static_cast<double>(dim.size);
  return count;
}

}  // namespace

int shape_operand(std::string_view op) {
  if (op == "ConstantOfShape") return 0;
  return op == "Expand" || op == "Reshape" || op == "Col2Im" ? 1 : -1;
}

void require_modest_sizes(const Graph& graph, const std::string& model) {
  const auto require_modest = [&](ValueId id) {
    if (id == kNone || graph.values[id].data) return;
    const Value& value = graph.values[id];
    if (!value.shape || least_elements(value) * bits_of(value.dtype) / 8 <= kMostBytes) return;
    throw error("{}: the tensor '{}', {} {}, is over the limit of {}; export the model with smaller shapes", model,
                value.name, to_text(value.dtype), to_text(*value.shape), size_text(static_cast<uint64_t>(kMostBytes)));
  };
  std::ranges::for_each(graph.main().inputs, require_modest);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.outputs, require_modest);
    const int slot = node.domain.empty() ? shape_operand(node.op) : -1;
    if (slot < 0 || node.input(slot) == kNone || least_elements(graph.values[node.inputs[slot]]) <= kMostAxes) continue;
    throw error("{}: the result of {} '{}' has more axes than the limit of {}; export the model again", model, node.op,
                graph.label(node).name, kMostAxes);
  }
}

}  // namespace bitwright::onnx_format
