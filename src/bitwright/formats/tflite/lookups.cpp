#include "bitwright/formats/tflite/lookups.h"

namespace bitwright::tflite_format {
namespace {

/// The file spends 12 bytes on each row's scale and zero point. Narrower matrices tend to hold coordinates.
constexpr int64_t kLeastWidth = 16;
constexpr int64_t kLeastElements = 1024;

bool picks_rows(const Graph& graph, const Node& node) {
  if (node.is("GATHER")) {
    const auto axis = node.get<int64_t>("axis");
    return (axis == 0 || axis == -2) && node.get<int64_t>("batch_dims") == 0;
  }
  if (!node.is("GATHER_ND")) return node.is("EMBEDDING_LOOKUP");
  const Value& ids = graph.values[node.inputs[1]];
  return ids.rank() > 0 && ids.shape->back().size == 1;
}

Shape sizes(const Value& value) { return sizes_of(value.shape.value_or(Dims{})); }

class LookupWriter {
 public:
  LookupWriter(Builder& builder, NodeId id)
      : builder_(builder),
        graph_(builder.graph()),
        id_(id),
        node_(graph_.nodes[id]),
        name_(graph_.label(node_).name),
        width_(static_cast<int32_t>(graph_.values[node_.inputs[0]].data.shape()[1])) {}

  void run() {
    const Value ids = graph_.values[node_.inputs[1]];
    const int64_t count = ids.static_shape() ? element_count(sizes(ids)) : -1;
    ValueId flat = node_.inputs[1];
    if (ids.rank() != 1) flat = add({"RESHAPE", {flat, list({-1})}}, "_ids", ids.dtype, {count});
    if (ids.dtype != DType::Int32) flat = add({"CAST", {flat}}, "_ids", DType::Int32, {count});

    Node last{"EMBEDDING_LOOKUP", {flat, node_.inputs[0]}};
    if (ids.rank() != 1 || node_.is("GATHER_ND")) {
      last = {"RESHAPE", {add(last, "_rows", DType::Float32, {count, width_}), result_shape(sizes(ids))}};
    }
    last.outputs = node_.outputs;
    last.body = node_.body;
    graph_.nodes[id_] = std::move(last);
  }

 private:
  ValueId list(std::vector<int32_t> numbers) {
    return builder_.constant(name_ + "_sizes", Tensor::list(std::move(numbers)));
  }

  ValueId add(Node node, const char* suffix, DType dtype, const Shape& shape) {
    const ValueId output = builder_.add(Value{.name = name_ + suffix, .dtype = dtype, .shape = to_dims(shape)});
    node.outputs = {output};
    builder_.add(std::move(node));
    return output;
  }

  /// A constant where one open size is enough. Callers may also resize a batch that the file calls fixed.
  ValueId result_shape(const Shape& ids) {
    const bool appends = node_.is("GATHER");
    std::vector<int32_t> shape(ids.begin(), ids.end() - (appends ? 0 : 1));
    const auto open = std::ranges::count(shape, -1);
    if (open == 0 && !shape.empty()) shape[0] = -1;
    shape.push_back(width_);
    // A file gives a scalar and a tensor of unknown rank the same shape.
    if (open <= 1 && !ids.empty()) return list(shape);

    const Shape length{std::ssize(shape)};
    const Attributes as_int32{{"out_type", int64_t{2}}};
    const ValueId own = add({"SHAPE", {node_.inputs[1]}, {}, as_int32}, "_shape", DType::Int32, {std::ssize(ids)});
    if (appends) return add({"CONCATENATION", {own, list({width_})}}, "_shape", DType::Int32, length);
    std::fill(shape.begin(), shape.end() - 1, 1);
    return add({"MUL", {own, list(shape)}}, "_shape", DType::Int32, length);
  }

  Builder& builder_;
  Graph& graph_;
  NodeId id_;
  Node node_;
  std::string name_;
  int32_t width_;
};

}  // namespace

int table_slot(const Graph& graph, const Node& node) {
  if (node.input(0) == kNone || node.input(1) == kNone || !picks_rows(graph, node)) return -1;
  const int slot = node.is("EMBEDDING_LOOKUP") ? 1 : 0;
  const Tensor* table = graph.constant(node.inputs[slot]);
  if (table == nullptr || table->rank() != 2 || table->shape()[1] < kLeastWidth || table->size() < kLeastElements) {
    return -1;
  }
  return is_float(table->dtype()) || graph.values[node.inputs[slot]].encoding ? slot : -1;
}

bool can_look_up(const Value& table) {
  const Encoding& encoding = table.encoding.value();
  const Granularity& granularity = encoding.scheme.granularity;
  // The kernel starts each row of 4-bit codes on a whole byte, and takes blocks only of those.
  const bool nibbles = table.dtype == DType::Int4 && table.data.shape().back() % 2 == 0;
  const bool by_rows = granularity.per_tensor() || granularity.channel_axis() == 0;
  return std::ranges::all_of(encoding.zero_point, std::logical_not{}) &&
         ((table.dtype == DType::Int8 && by_rows) || (nibbles && (by_rows || granularity.blockwise())));
}

void spell_as_lookup(Builder& builder, NodeId id) {
  if (!builder.graph().nodes[id].is("EMBEDDING_LOOKUP")) LookupWriter(builder, id).run();
}

}  // namespace bitwright::tflite_format
