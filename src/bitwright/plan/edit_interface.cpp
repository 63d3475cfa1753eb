// The part of edit.h that changes the types of inputs and outputs. Both keep their ids, and so their names.
#include "bitwright/base/text.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/choices.h"
#include "bitwright/plan/edit.h"

namespace bitwright {
namespace {

/// The ends that the rules give another type.
std::map<ValueId, DType> changes(const Graph& graph, const std::vector<ValueId>& ends,
                                 const std::vector<std::string>& rules) {
  Graph real = graph;
  for (const ValueId id : ends) {
    Value& value = real.values[id];
    if (value.encoding || is_float(value.dtype)) value.dtype = DType::Float32;
  }
  std::map<ValueId, DType> types = select_types(real, ends, rules);
  std::erase_if(types, [&](const auto& entry) { return graph.values[entry.first].dtype == entry.second; });
  return types;
}

/// Makes `end` hold `type`. `beside` is the value whose range an integer type must cover.
void retype(Value& end, DType type, const Value& beside) {
  const std::optional<Encoding> codes = beside.encoding;
  if (!is_float(type) && (!is_integer(type) || bits_of(type) < 8 || bits_of(type) > 16)) {
    throw usage_error("'{}' cannot be {}; choose a float type, or an integer type of 8 or 16 bits", end.name,
                      to_text(type));
  }
  if (is_integer(type) && (!codes || codes->scale.size() != 1)) {
    throw error("the range of '{}' is not known, so it cannot be {}; choose its type when you quantize, with data",
                end.name, to_text(type));
  }
  end.dtype = type;
  end.range.reset();
  if (is_float(type)) {
    end.encoding.reset();
  } else if (codes->scheme.type == type) {
    end.encoding = codes;
  } else if (bits_of(type) == 8 && bits_of(codes->scheme.type) == 8) {
    end.encoding = shifted(*codes, type);
  } else {
    Scheme scheme = Scheme::of(type);
    scheme.symmetric = type == DType::Int16;
    end.encoding = encode(scheme, {codes->range()});
  }
}

bool held_alike(const Value& a, const Value& b) {
  return a.encoding && b.encoding ? a.encoding->same_meaning(*b.encoding) : a.dtype == b.dtype;
}

/// Makes the node that wrote `from`, and those that read it, use `to`.
void substitute(Graph& graph, ValueId from, ValueId to) {
  for (Node& node : graph.nodes) {
    std::ranges::replace(node.inputs, from, to);
    std::ranges::replace(node.outputs, from, to);
  }
}

void change_input(Builder& builder, ValueId id, DType type) {
  Graph& graph = builder.graph();
  const Uses uses(graph);
  if (uses.returned(id)) throw error("the input '{}' is also an output, so its type must stay", graph.values[id].name);
  std::vector<NodeId> quantizers;
  ValueId beside = id;
  for (const Use& use : uses.readers(id)) {
    const Node& node = graph.nodes[use.node];
    if (!is_conversion(node)) continue;
    const Value& result = graph.values[node.outputs[0]];
    if (result.encoding ? result.encoding->scale.empty() : result.dtype != type) continue;
    quantizers.push_back(use.node);
    if (!graph.values[beside].encoding || result.dtype == type) beside = node.outputs[0];
  }

  const ValueId inner = builder.add_like(id, graph.values[id].encoding ? "_q" : "_dq");
  substitute(graph, id, inner);
  retype(graph.values[id], type, graph.values[beside]);
  builder.add(conversion(id, inner));
  for (const NodeId quantizer : quantizers) {
    Node& node = graph.nodes[quantizer];
    const ValueId result = node.outputs[0];
    if (!held_alike(graph.values[id], graph.values[result])) {
      node.inputs[0] = id;
    } else if (!uses.returned(result)) {
      node.remove();
      substitute(graph, result, id);
    }
  }
}

void change_output(Builder& builder, ValueId id, DType type) {
  Graph& graph = builder.graph();
  const Uses uses(graph);
  if (uses.producer(id) == kNone) {
    throw error("the output '{}' is an input or a constant, so its type must stay", graph.values[id].name);
  }
  const ValueId inner = builder.add_like(id, "_raw");
  substitute(graph, id, inner);
  const Node& producer = graph.nodes[uses.producer(id)];
  ValueId source = is_conversion(producer) ? producer.inputs[0] : inner;
  retype(graph.values[id], type, graph.values[graph.values[source].encoding ? source : inner]);

  if (held_alike(graph.values[id], graph.values[source])) {
    if (uses.producer(source) != kNone && !uses.returned(source)) return substitute(graph, source, id);
    source = inner;
  }
  builder.add(conversion(source, id));
}

}  // namespace

Graph with_input_types(Graph typed, const std::vector<std::string>& rules) {
  if (rules.empty()) return typed;
  Builder builder(typed);
  for (const auto& [id, type] : changes(typed, typed.feeds(), rules)) change_input(builder, id, type);
  return tidy(std::move(typed));
}

Graph with_output_types(Graph typed, const std::vector<std::string>& rules) {
  if (rules.empty()) return typed;
  Builder builder(typed);
  for (const auto& [id, type] : changes(typed, typed.main().outputs, rules)) change_output(builder, id, type);
  return tidy(std::move(typed));
}

}  // namespace bitwright
