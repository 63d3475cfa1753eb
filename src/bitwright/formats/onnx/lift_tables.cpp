#include "bitwright/formats/onnx/lift_kernels.h"
#include "bitwright/plan/target.h"

namespace bitwright::onnx_format {
namespace {

class TableLifter {
 public:
  explicit TableLifter(Graph& graph) : graph_(graph), in_(graph) {}

  void run() {
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      const Node node = graph_.nodes[id];
      if (node.outputs.size() != 1 || node.outputs[0] == kNone || node.input(1) == kNone) continue;
      if (node.op == "GatherBlockQuantized") lift_packed(id, node);
      if (node.is("DequantizeLinear")) lift_dequantized(id, node);
      if (node.is("Mul")) lift_scaled(id, node);
    }
  }

 private:
  /// The constant whose rows at `indices` are `id`, as the file stores it; or kNone.
  ValueId gathered(ValueId id, ValueId indices) const {
    const Node gather = in_.producer(id, "Gather");
    if (gather.input(1) != indices || gather.get<int64_t>("axis") != 0) return kNone;
    const ValueId narrow = in_.producer(gather.input(0), "Cast").input(0);
    const bool widens = in_.constant(narrow) && bits_of(graph_.values[narrow].dtype) == 4;
    const ValueId source = widens ? narrow : gather.input(0);
    return in_.constant(source) ? source : kNone;
  }

  /// The same for a number per row, which gets a last axis of 1.
  ValueId gathered_column(ValueId id, ValueId indices) const {
    const Node unsqueeze = in_.producer(id, "Unsqueeze");
    if (in_.constant(unsqueeze.input(1)) != Tensor::list(Shape{-1})) return kNone;
    const ValueId source = gathered(unsqueeze.input(0), indices);
    return in_.constant(source).rank() == 1 ? source : kNone;
  }

  void replace(NodeId id, std::optional<Value> table, const Node& gather, ValueId codes,
               const std::vector<ValueId>& parts) {
    if (!table || table->data.rank() != 2) return;
    const ValueId own = in_.add(std::move(*table), codes, parts);
    Node plain{.op = "Gather", .inputs = {own, gather.inputs[1]}, .name = gather.name};
    if (graph_.nodes[id].op != gather.op) plain.absorbed = {{graph_.label(gather).name, qualified_op(gather)}};
    in_.replace(id, std::move(plain));
  }

  static std::optional<Value> in_blocks(const Tensor& codes, const Tensor& scale, const Tensor& zero_point,
                                        int64_t size) {
    const Granularity granularity{{1, size}};
    if (codes.rank() != 2 || size <= 0 || !is_integer(codes.dtype()) || scale.dtype() != DType::Float32) return {};
    if (scale.shape() != granularity.blocks(codes.shape()) || (zero_point && zero_point.size() != scale.size()))
      return {};
    Value table{.encoding = {{Scheme::of(codes.dtype()), scale.to_vector<float>(),
                              zero_point ? zero_point.to_vector<int64_t>() : std::vector<int64_t>(scale.size())}}};
    table.encoding.value().scheme.granularity = granularity;
    table.set_data(codes);
    return table;
  }

  /// The Slice that cuts the padding off the rows, and how many columns it keeps.
  std::optional<std::pair<NodeId, int64_t>> cut_of(ValueId rows, int64_t width, int64_t block_size) const {
    const NodeId id = in_.uses().only_reader(rows);
    if (id == kNone || !graph_.nodes[id].is("Slice") || graph_.nodes[id].inputs.size() != 4) return {};
    const Node& slice = graph_.nodes[id];
    const Tensor end = in_.constant(slice.inputs[2]);
    if (in_.constant(slice.inputs[1]) != Tensor::list(Shape{0}) || end.size() != 1 ||
        in_.constant(slice.inputs[3]) != Tensor::list(Shape{-1})) {
      return {};
    }
    const int64_t columns = end.to_vector<int64_t>()[0];
    if (columns > width || columns <= width - block_size) return {};
    return std::pair{id, columns};
  }

  void lift_packed(NodeId id, const Node& node) {
    const Tensor codes = in_.constant(node.input(0));
    const Tensor scale = in_.constant(node.input(2));
    const Tensor zero_point = in_.constant(node.input(3));
    const auto bits = node.get<int64_t>("bits", 4);
    const auto size = node.get<int64_t>("block_size", 128);
    if (codes.rank() != 2 || bits <= 0 || size <= 0 || (node.input(3) != kNone && !zero_point)) return;
    if (node.get<int64_t>("gather_axis") != 0 || std::abs(node.get<int64_t>("quantize_axis", 1)) != 1) return;
    const std::vector parts{node.input(2), node.input(3)};
    if (codes.dtype() != DType::UInt8) {
      return replace(id, in_blocks(codes, scale, zero_point, size), node, node.inputs[0], parts);
    }
    const int64_t width = codes.shape()[1] * 8 / bits;
    const auto [last, columns] = cut_of(node.outputs[0], width, size).value_or(std::pair{id, width});
    replace(last, unpack({codes.shape()[0], columns, bits, size, codes, scale, zero_point}), node, node.inputs[0],
            parts);
  }

  void lift_dequantized(NodeId id, const Node& node) {
    const Node gather = in_.producer(node.input(0), "Gather");
    const ValueId codes = gathered(node.input(0), gather.input(1));
    if (codes == kNone) return;
    const auto size = node.get<int64_t>("block_size");
    const auto part = [&](ValueId own) { return size > 0 ? gathered(own, gather.input(1)) : own; };
    const std::vector parts{part(node.input(1)), part(node.input(2))};
    const Tensor scale = in_.constant(parts[0]);
    const Tensor zero_point = in_.constant(parts[1]);
    if ((node.input(2) != kNone && !zero_point) || (size > 0 && node.get<int64_t>("axis") != -1)) return;
    replace(id,
            size > 0 ? in_blocks(in_.constant(codes), scale, zero_point, size)
                     : KernelReader::encoded(in_.constant(codes), scale, zero_point, -1),
            gather, codes, parts);
  }

  /// (Cast(codes) - Cast(zero points)) * scales.
  void lift_scaled(NodeId id, const Node& node) {
    const auto uncast = [&](ValueId real) { return in_.producer(real, "Cast").input(0); };
    const Node shift = in_.producer(node.input(0), "Sub");
    const ValueId rows = uncast(shift.op.empty() ? node.input(0) : shift.input(0));
    const Node gather = in_.producer(rows, "Gather");
    const ValueId codes = gathered(rows, gather.input(1));
    if (codes == kNone) return;
    const ValueId scale = gathered_column(node.input(1), gather.input(1));
    const ValueId zero_point = gathered_column(uncast(shift.input(1)), gather.input(1));
    if (!shift.op.empty() && zero_point == kNone) return;
    replace(id, KernelReader::encoded(in_.constant(codes), in_.constant(scale), in_.constant(zero_point), 0), gather,
            codes, {scale, zero_point});
  }

  Graph& graph_;
  KernelReader in_;
};

}  // namespace

void lift_tables(Graph& graph) { TableLifter(graph).run(); }

}  // namespace bitwright::onnx_format
