// Embedding tables: the codes are gathered first, so that only the rows that a run picks become real numbers.
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/kernel_writer.h"
#include "bitwright/formats/onnx/traits.h"
#include "bitwright/formats/onnx/types.h"

namespace bitwright::onnx_format {
namespace {

/// Whether a layer holds these very codes.
bool is_tied(const Graph& graph, const Value& table) {
  Tensor codes;
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    if (node.op != "MatMulNBits" || Shape{node.get<int64_t>("N"), node.get<int64_t>("K")} != table.data.shape()) {
      return false;
    }
    if (!codes) codes = pack(table).codes;
    const Tensor* own = graph.constant(node.input(1));
    return own != nullptr && *own == codes;
  });
}

void lower_packed(KernelWriter& out, const Value& table, ValueId indices) {
  PackedMatrix packed = pack(table);
  packed.codes = packed.codes.reshaped({packed.rows, packed.codes.size() / packed.rows});
  Node gather{.op = "GatherBlockQuantized",
              .inputs = out.constants(table.name, packed),
              .attributes = {{"bits", packed.bits}, {"block_size", packed.block_size}},
              .domain = std::string(kMicrosoft)};
  gather.inputs.insert(gather.inputs.begin() + 1, indices);
  out.name_next();
  const ValueId rows = out.add(std::move(gather));
  if (packed.columns % packed.block_size == 0) return out.close(rows);
  const auto one = [&](const std::string& name, int64_t number) {
    return out.constant(name, Tensor::list(Shape{number}));
  };
  out.close(out.op("Slice", {rows, one("start", 0), one("end", packed.columns), one("last_axis", -1)}));
}

void lower_plain(KernelWriter& out, const Value& table, ValueId indices) {
  const Encoding& encoding = table.encoding.value();
  const Granularity& granularity = encoding.scheme.granularity;
  Shape shape = granularity.blocks(table.data.shape());
  if (!granularity.blockwise()) shape.resize(granularity.per_tensor() ? 0 : 1);
  // Gather takes no 4-bit elements; the runtime widens them as it loads.
  const auto stored = [&](const std::string& suffix, const Tensor& data) {
    const ValueId id = out.constant(table.name + suffix, data);
    const DType wide = is_signed(data.dtype()) ? DType::Int8 : DType::UInt8;
    return bits_of(data.dtype()) == 4 ? out.folded("Cast", {id}, {{"to", int64_t{onnx_type(wide)}}}) : id;
  };
  const auto picked = [&](const std::string& suffix, const Tensor& data) {
    const ValueId all = stored(suffix, data);
    if (granularity.per_tensor()) return all;
    const ValueId rows = out.op("Gather", {all, indices});
    if (granularity.blockwise()) return rows;
    return out.op("Unsqueeze", {rows, out.constant("last_axis", Tensor::list(Shape{-1}))});
  };

  const ValueId all = stored("_codes", table.data);
  out.name_next();
  std::vector operands{out.op("Gather", {all, indices}), picked("_scale", Tensor(shape, encoding.scale))};
  if (has_zero_points(encoding)) {
    operands.push_back(picked("_zero_point", Tensor(shape, encoding.zero_point).cast(table.dtype)));
  }
  if (granularity.per_tensor()) return out.close(out.op("DequantizeLinear", operands));
  if (granularity.blockwise()) {
    return out.close(
        out.op("DequantizeLinear", operands, {{"axis", int64_t{-1}}, {"block_size", granularity.block[1]}}));
  }
  ValueId steps = out.to_float(operands[0]);
  if (operands.size() > 2) steps = out.op("Sub", {steps, out.to_float(operands[2])});
  out.close(out.op("Mul", {steps, operands[1]}));
}

}  // namespace

void lower_tables(Graph& graph, const Target& target) {
  KernelWriter out(graph, target);
  const NodeId count = graph.node_count();
  for (NodeId id = 0; id < count; ++id) {
    if (traits(graph, graph.nodes[id]).table_slot != 0) continue;
    const Node node = out.open(id);
    if (!graph.values[node.inputs[0]].encoding || graph.values[node.outputs.at(0)].encoding) continue;
    const Value table = graph.values[node.inputs[0]];
    const Granularity& granularity = table.encoding.value().scheme.granularity;
    if (!granularity.per_tensor() && granularity.block[0] != 1) continue;
    const bool packs = out.has("GatherBlockQuantized") && is_packable(table, 0) &&
                       (granularity.blockwise() || bits_of(table.dtype) == 4 || is_tied(graph, table));
    (packs ? lower_packed : lower_plain)(out, table, node.input(1));
  }
}

}  // namespace bitwright::onnx_format
