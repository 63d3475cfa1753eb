#include "bitwright/ir/text_form.h"

#include <fmt/ranges.h>

#include "bitwright/base/text.h"

namespace bitwright {
namespace {

std::string value_list(const Graph& graph, const std::vector<ValueId>& ids, bool with_types) {
  std::vector<std::string> parts;
  for (const ValueId id : ids) {
    if (id == kNone) {
      parts.emplace_back("_");
      continue;
    }
    const Value& value = graph.values[id];
    std::string text = value.name;
    if (with_types || value.data) {
      text += fmt::format(":{}{}", to_text(value.dtype), value.shape ? to_text(*value.shape) : "");
    }
    parts.push_back(value.encoding ? fmt::format("{}<{}>", text, to_text(*value.encoding)) : text);
  }
  return join(parts);
}

struct AttributeText {
  std::string operator()(const Tensor& tensor) const {
    return fmt::format("{}{}", to_text(tensor.dtype()), to_text(tensor.shape()));
  }
  std::string operator()(const Bodies& bodies) const { return fmt::format("body{}", bodies.ids); }
  std::string operator()(const Opaque& opaque) const { return fmt::format("<{} bytes>", opaque.bytes.size()); }
  std::string operator()(const auto& plain) const { return fmt::format("{}", plain); }
};

}  // namespace

std::string to_text(const Graph& graph) {
  std::vector<std::string> lines(graph.bodies.size());
  for (const Node& node : graph.nodes) {
    std::string& text = lines[node.body];
    text += fmt::format("  {} = {}{}{}({})", value_list(graph, node.outputs, false), node.domain,
                        node.domain.empty() ? "" : ".", node.op, value_list(graph, node.inputs, false));
    for (const auto& [key, attribute] : node.attributes) {
      text += fmt::format(" {}={}", key, std::visit(AttributeText{}, attribute));
    }
    text += '\n';
  }
  std::string text;
  for (size_t id = 0; id < graph.bodies.size(); ++id) {
    const Body& body = graph.bodies[id];
    text += fmt::format("body {}({})\n{}  return {}\n", id, value_list(graph, body.inputs, true), lines[id],
                        value_list(graph, body.outputs, true));
  }
  return text;
}

std::string ops_text(const Graph& graph) {
  std::vector<std::string> ops;
  for (const Node& node : graph.nodes) ops.push_back(node.op);
  return join(ops, " ");
}

}  // namespace bitwright
