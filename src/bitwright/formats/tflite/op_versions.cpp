// The facts are those of LiteRT's op_version.cc. Where several apply to a node, it gets the highest.
#include "bitwright/formats/tflite/op_versions.h"

#include <algorithm>
#include <functional>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/tensors.h"

namespace bitwright::tflite_format {
namespace {

/// A node with its operands. Those that are absent have no type and no shape.
struct Use {
  const Graph* graph;
  const Node* node;

  const Value& value(ValueId id) const {
    static const Value absent;
    return id == kNone ? absent : graph->values[id];
  }
  const Value& input(size_t index) const { return value(node->input(index)); }
  const Value& output(size_t index) const { return value(index < node->outputs.size() ? node->outputs[index] : kNone); }
};

using Test = std::function<bool(const Use&)>;

Test operator&(const Test& a, const Test& b) {
  return [a, b](const Use& use) { return a(use) && b(use); };
}
Test operator!(const Test& test) {
  return [test](const Use& use) { return !test(use); };
}

/// NumPy's name, also for the types without a DType.
std::string type_of(const Value& value) {
  if (value.dtype != DType::Unknown) return std::string(to_text(value.dtype));
  const Record tensor = unpack(value.extra);
  return lower_case(tensor.get<std::string>("type"));
}

/// `types` is a list with spaces between its names.
Test in(size_t index, std::string_view types) {
  return [index, names = split(types, ' ')](const Use& use) {
    return std::ranges::count(names, type_of(use.input(index))) > 0;
  };
}
Test in(std::string_view types) { return in(0, types); }
Test out(std::string_view types, size_t index = 0) {
  return [index, names = split(types, ' ')](const Use& use) {
    return std::ranges::count(names, type_of(use.output(index))) > 0;
  };
}
Test option(const char* name, int64_t usual = 0) {
  return [=](const Use& use) { return use.node->get<int64_t>(name, usual) != usual; };
}
Test rank_above(int rank, size_t index = 0) {
  return [=](const Use& use) { return use.input(index).rank() > rank; };
}
bool has_channels(const Value& value) { return value.encoding && value.encoding->scale.size() > 1; }
Test per_channel(size_t index) {
  return [=](const Use& use) { return has_channels(use.input(index)); };
}

bool always(const Use& /*use*/) { return true; }
bool plain_integers(const Use& use) { return !use.input(0).encoding; }
bool per_channel_output(const Use& use) { return has_channels(use.output(0)); }
bool two_inputs(const Use& use) { return use.node->inputs.size() == 2; }
bool fourth_input(const Use& use) { return use.node->input(3) != kNone; }
bool sparse_weights(const Use& use) { return is_packed(use.input(1)) && use.input(1).dtype != DType::Unknown; }

bool grouped(const Use& use) {
  if (use.input(0).rank() != 4 || use.input(1).rank() != 4) return false;
  const int64_t channels = use.input(0).shape->back().size;
  return channels > 0 && channels != use.input(1).shape->back().size;
}

bool wide_broadcast(const Use& use) {
  return use.input(0).shape != use.input(1).shape && std::max(use.input(0).rank(), use.input(1).rank()) > 4;
}

bool scales_up(const Use& use) {
  const auto scale = [](const Value& value) {
    return value.encoding && !value.encoding->scale.empty() ? value.encoding->scale[0] : 0.F;
  };
  return scale(use.output(0)) > 0 && scale(use.input(0)) * scale(use.input(1)) / scale(use.output(0)) >= 1;
}

struct Need {
  int version;
  Test applies;
};

struct Row {
  std::string_view ops;
  std::vector<Need> needs;
};

std::vector<Row> rows() {
  const Test int8 = in("int8");
  const Test int16 = in("int16");
  const Test hybrid = in("float32") & in(1, "int8");
  const Test hybrid_lstm = in("float32") & in(2, "int8");
  const Test asymmetric = option("asymmetric_quantize_inputs");
  const Test bias_type = option("quantized_bias_type");
  const Test any_scale = option("pot_scale_int16", 1);
  // clang-format off
  return {
    {"CONV_2D", {{2, hybrid}, {3, int8}, {4, int16}, {5, hybrid & per_channel(1)}, {6, grouped}, {7, in(1, "int4")},
                 {8, int16 & bias_type}}},
    {"DEPTHWISE_CONV_2D", {{2, option("dilation_w_factor", 1)}, {2, option("dilation_h_factor", 1)}, {3, int8},
                           {4, hybrid}, {5, int16}, {6, hybrid & per_channel(1)}, {7, in(1, "int4")}}},
    {"FULLY_CONNECTED", {{2, option("weights_format")}, {3, hybrid}, {4, int8}, {5, option("keep_num_dims")},
                         {6, two_inputs}, {7, int16}, {8, sparse_weights}, {9, hybrid & asymmetric},
                         {10, in(1, "int4")}, {11, int16 & bias_type}, {12, hybrid & per_channel(1)},
                         {13, int16 & in(1, "int4")}, {14, in(1, "int2")}}},
    {"TRANSPOSE_CONV", {{2, in(1, "int8")}, {3, fourth_input}, {4, option("fused_activation_function")},
                        {5, in(2, "int16") & bias_type}}},
    {"BATCH_MATMUL", {{2, int8}, {3, int16}, {4, hybrid & asymmetric}}},
    {"EMBEDDING_LOOKUP", {{4, in(1, "int4")}, {4, per_channel(1)}, {5, in(1, "int2")}}},
    {"SVDF", {{2, hybrid}, {3, int8}, {4, hybrid & asymmetric}}},
    {"LSTM", {{2, option("kernel_type")}, {3, hybrid_lstm}, {4, hybrid_lstm & asymmetric}, {5, int16}}},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", {{2, hybrid_lstm}, {3, hybrid_lstm & asymmetric},
                                      {4, option("diagonal_recurrent_tensors")}, {5, int16}}},
    {"RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN", {{2, hybrid}, {3, hybrid & asymmetric}}},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", {{2, hybrid_lstm}, {3, hybrid_lstm & asymmetric}}},

    {"QUANTIZE", {{2, out("int16")}, {3, per_channel_output}, {4, in("int4")}, {4, out("int4")}, {5, in("uint4")},
                  {5, out("uint4")}}},
    {"DEQUANTIZE", {{2, int8}, {3, in("int16 float16")}, {5, per_channel(0)}, {6, in("int4")}, {7, in("int2")},
                    {8, in("uint4")}}},
    {"FAKE_QUANT", {{2, option("narrow_range")}}},
    {"CAST", {{2, in("uint32")}, {2, out("uint32")}, {3, int8}, {3, out("int8")}, {4, in("uint16")}, {4, out("uint16")},
              {5, in("float16 float64")}, {5, out("float16 float64")}, {6, in("int4")}, {7, in("bfloat16")},
              {7, out("bfloat16")}, {8, in("int2 uint4")}, {8, out("int2 uint4")}}},

    {"ADD", {{2, int8}, {3, int16 & any_scale}, {4, in("int64")}, {5, int16 & plain_integers}, {6, in("float16")}}},
    {"SUB", {{2, int8}, {3, wide_broadcast}, {4, in("int64")}, {5, int16 & any_scale}}},
    {"MUL", {{2, int8}, {3, scales_up}, {4, int16}, {5, in("int64")}, {6, in("complex64")}, {7, in("uint32")},
             {7, int16 & plain_integers}, {8, in("float16")}}},
    {"DIV", {{2, wide_broadcast}}},
    {"MAXIMUM MINIMUM", {{2, int8}, {3, wide_broadcast}, {4, int16}}},
    {"FLOOR_DIV", {{2, in("float32")}, {3, in("int8 int16")}}},
    {"ABS", {{2, in("int8 uint8")}, {3, int16}, {4, int16 & plain_integers}, {5, in("int32")}}},
    {"RELU", {{2, in("int8 uint8")}, {3, int16}}},
    {"GELU", {{2, in("int8 uint8")}}},
    {"LEAKY_RELU", {{2, int16}}},
    {"SIGN", {{2, in("int32")}}},
    {"EQUAL", {{2, int8}, {3, in("string")}, {5, int16}}},
    {"NOT_EQUAL", {{2, int8}, {3, in("string")}, {4, int16}}},
    {"EXP FLOOR_MOD LOG REDUCE_PROD SQRT", {{2, in("int8 int16")}}},
    {"AVERAGE_POOL_2D GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD REDUCE_MAX REDUCE_MIN RELU6 RSQRT "
     "SOFTMAX TANH", {{2, int8}, {3, int16}}},
    {"DEPTH_TO_SPACE GREATER L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX SPACE_TO_DEPTH SPLIT_V SQUARED_DIFFERENCE SUM",
     {{2, int8}}},
    {"ARG_MAX ARG_MIN", {{2, int8}, {3, in("bool")}}},
    {"TOPK_V2", {{2, int8}, {3, int16}, {3, in(1, "int16")}, {3, out("int16", 1)}}},
    {"RESIZE_BILINEAR", {{2, int8}, {3, option("half_pixel_centers")}, {4, int16}}},
    {"RESIZE_NEAREST_NEIGHBOR", {{2, int8}, {3, option("half_pixel_centers")}, {3, option("align_corners")},
                                 {4, int16}}},

    {"BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", {{2, int8}, {3, !rank_above(3)}, {3, rank_above(4)}, {4, int16}}},
    {"BROADCAST_TO", {{2, always}, {3, in("int8 int16")}}},
    {"CONCATENATION", {{2, int8}, {3, int16}, {4, in("uint32")}, {5, in("int4")}}},
    {"DYNAMIC_UPDATE_SLICE", {{2, in(2, "int64")}, {3, in("float16")}, {4, int16}, {5, in("int4")},
                              {6, in("bfloat16")}}},
    {"FILL", {{2, in(1, "bool string")}, {3, in(1, "int8 int16")}, {4, in(1, "float16")}}},
    {"GATHER", {{2, int8}, {3, in("bool")}, {4, int16}, {5, option("batch_dims")}, {6, in(1, "int16")},
                {7, in("int4")}}},
    {"GATHER_ND", {{2, in("string")}, {3, int16}, {4, in(1, "int16")}, {5, in("bool")}}},
    {"PACK", {{2, int8}, {3, int16}, {4, in("uint32")}}},
    {"PAD PADV2", {{2, int8}, {3, int16}, {4, rank_above(4)}, {5, in("bool")}}},
    {"RANGE", {{2, in("int64")}}},
    {"REVERSE_V2", {{2, in("bool")}, {3, int8}}},
    {"SELECT", {{2, in(1, "int8")}, {3, rank_above(4, 1)}, {4, in(1, "uint32")}}},
    {"SELECT_V2", {{2, in(1, "uint32")}}},
    {"SLICE", {{2, int8}, {3, in("string")}, {4, int16}, {5, rank_above(4)}, {6, in("uint32")}, {7, in("int4")}}},
    {"SPARSE_TO_DENSE", {{2, in(2, "int64")}, {3, in(2, "int8 uint8")}}},
    {"SPLIT", {{2, in(1, "int8")}, {3, in(1, "int32")}, {4, in(1, "int16")}}},
    {"SQUEEZE", {{2, in("string")}}},
    {"STRIDED_SLICE", {{2, int8}, {3, in("bool")}, {4, rank_above(4)}, {5, in("string")}, {6, option("ellipsis_mask")},
                       {6, option("new_axis_mask")}, {7, in("uint32")}, {8, option("offset")}}},
    {"TILE", {{2, in("string")}, {3, int8}}},
    {"TRANSPOSE", {{2, int8}, {3, in("bool")}, {4, rank_above(4)}, {5, int16}, {6, rank_above(5)}, {7, in("int4")},
                   {8, rank_above(6)}, {8, in("bfloat16")}}},
    {"UNPACK", {{2, in("int8 uint8")}, {3, in("bool")}, {4, int16}, {5, in("float16 bfloat16")}}},
    {"WHERE", {{2, !in("bool")}}},
  };
  // clang-format on
}

int needed_version(const Graph& graph, const Node& node) {
  static const auto needs_by_op = [] {
    std::map<std::string, std::vector<Need>> table;
    for (const Row& row : rows()) {
      for (const std::string& op : split(row.ops, ' ')) table[op] = row.needs;
    }
    return table;
  }();
  int version = 1;
  if (!node.domain.empty() || !needs_by_op.contains(node.op)) return version;
  for (const Need& need : needs_by_op.at(node.op)) {
    if (need.applies({&graph, &node})) version = std::max(version, need.version);
  }
  return version;
}

Integers operand_types(const Graph& graph, const Node& node) {
  Integers types;
  for (const auto* operands : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *operands) types.push_back(id == kNone ? -1 : static_cast<int>(graph.values[id].dtype));
  }
  return types;
}

}  // namespace

int op_version(const Graph& graph, const Node& node) {
  const int needed = needed_version(graph, node);
  const Record extra = unpack(node.extra);
  const Record& read = extra.child("version");
  if (extra.get<std::string>("op") != node.op) return needed;
  const int stored = static_cast<int>(read.integer("stored", 1));
  if (!node.domain.empty()) return stored;
  if (read.get<Integers>("types") != operand_types(graph, node)) return needed;
  return needed == read.integer("needed") ? stored : std::max(needed, stored);
}

void record_version(const Graph& graph, Node& node, int version) {
  Record read;
  read.set("stored", int64_t{version});
  read.set("needed", int64_t{needed_version(graph, node)});
  read.set("types", operand_types(graph, node));
  Record extra = unpack(node.extra);
  extra.set("op", node.op);
  extra.set_child("version", std::move(read));
  node.extra = pack(extra);
}

}  // namespace bitwright::tflite_format
