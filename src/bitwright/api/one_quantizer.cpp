#include "bitwright/api/one_quantizer.h"

#include <set>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/format.h"
#include "bitwright/ir/builder.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/edit.h"
#include "bitwright/plan/fake_quantize.h"
#include "bitwright/plan/one_verify.h"
#include "bitwright/plan/one_weights.h"
#include "bitwright/plan/target.h"

namespace bitwright::one {
namespace {

Graph lowered(Graph typed) { return circle().lower(std::move(typed), load_target(circle().default_target)); }

void require_none(const std::vector<std::string>& broken) {
  if (!broken.empty()) throw error("the result fails verification: {}", join_some(broken));
}

/// A layer's output keeps the layer's name, and a conversion is named after what it reads. apply() instead keeps the
/// names of the model's outputs. Values from `first_new` on are those that it added.
Graph with_ones_names(Graph typed, ValueId first_new) {
  Builder builder(typed);
  for (const Node& node : typed.nodes) {
    if (!is_conversion(node) || node.outputs[0] >= first_new) continue;
    builder.swap_names(node.inputs[0], node.outputs[0]);
    typed.values[node.inputs[0]].range = typed.values[node.outputs[0]].range;
  }
  for (const Node& node : typed.nodes) {
    if (!is_conversion(node)) continue;
    Value& to = typed.values[node.outputs[0]];
    to.name = builder.free_name(typed.values[node.inputs[0]].name + (to.encoding ? "_Quantize" : "_Dequantize"));
    to.stored_name.reset();
  }
  return typed;
}

void warn_of_saturated_biases(const Graph& graph, const Plan& plan, const Warn& warn) {
  for (const Quantizer& quantizer : plan.quantizers) {
    const auto* product = std::get_if<ProductOf>(&quantizer.source);
    if (product == nullptr) continue;
    const Value& bias = graph.values[product->bias];
    const Scheme& scheme = quantizer.encoding.scheme;
    const auto saturated = [&](int64_t code) { return code <= scheme.lowest() || code == scheme.highest(); };
    if (std::ranges::any_of(quantize(bias.data, quantizer.encoding).to_vector<int64_t>(), saturated)) {
      warn(fmt::format("the bias '{}' does not fit {} at its scale, and saturates", bias.name, to_text(scheme.type)));
    }
  }
}

Graph verified_edit(Graph graph, const std::function<void(Graph&)>& edit) {
  Graph typed = circle().lift(std::move(graph));
  const std::vector<std::string> lines = violations(typed, circle());
  const std::set<std::string> before(lines.begin(), lines.end());
  edit(typed);
  std::vector<std::string> after = violations(typed, circle());
  std::erase_if(after, [&](const std::string& line) { return before.contains(line); });
  require_none(after);
  return lowered(std::move(typed));
}

}  // namespace

const Format& circle() { return tflite_format::format(tflite_format::Dialect::Circle); }

Graph read_circle(const Path& path) {
  const Bytes bytes = map_file(path);
  if (tflite_format::dialect_of(bytes) != tflite_format::Dialect::Circle) {
    throw error("{}: it is not a Circle file; `bitwright convert` makes one from a TFLite file", path.string());
  }
  return circle().parse(bytes, path.string()).graph;
}

Graph quantize_dequantize_weights(Graph graph, LayerType type, const Config& config) {
  require_float(graph);
  const std::vector<LayerType> types = layer_types(graph, type, config);
  graph = with_rounded_weights(std::move(graph), circle(), types);
  for (Value& value : graph.values) {
    if (is_float(value.dtype)) tflite_format::record_encoding(value);
  }
  return graph;
}

Graph quantize_with_minmax(Graph graph, const MinMaxOptions& options, const Warn& warn) {
  for (Value& value : graph.values) {
    if (value.data && is_float(value.dtype))
      value.encoding = tflite_format::recorded_encoding(value, options.type.type);
  }
  const Settings settings{options.type.type, layer_types(graph, options.type, options.config), options.input_types,
                          options.output_types, options.tf_style_maxpool};
  const Plan plan = minmax_plan(graph, circle(), settings);
  warn_of_saturated_biases(graph, plan, warn);

  Graph typed = with_ones_names(apply(graph, plan), static_cast<ValueId>(graph.values.size()));
  for (Value& value : typed.values) {
    if (!options.save_min_max) value.range.reset();
  }
  Expected expected;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (!graph.nodes[id].outputs.empty()) expected[graph.values[graph.nodes[id].outputs[0]].name] = settings.layers[id];
  }
  Graph stored = lowered(std::move(typed));
  require_none(violations(circle().lift(stored), circle(), expected));
  return stored;
}

Graph quantize_weights(Graph graph, DType type) {
  require_float(graph);
  const Plan plan = weight_only_plan(graph, circle(), type);
  // ONE's float kernels read the codes themselves, so the typed graph is what the file holds.
  return apply(std::move(graph), plan);
}

Graph requantize_to_uint8(Graph graph) { return lowered(requantize(circle().lift(std::move(graph)), DType::UInt8)); }

Graph to_fake_quantized(Graph graph) { return lowered(fake_quantized(circle().lift(std::move(graph)), circle())); }

Graph force_quantparams(Graph graph, const std::vector<Forced>& forced) {
  return verified_edit(std::move(graph), [&](Graph& typed) {
    for (const auto& [name, scale, zero_point] : forced) {
      typed = force_encoding(std::move(typed), circle(), name, scale, zero_point);
    }
  });
}

Graph copy_quantparams(Graph graph, const std::vector<std::pair<std::string, std::string>>& copies) {
  return verified_edit(std::move(graph), [&](Graph& typed) {
    for (const auto& [from, to] : copies) typed = copy_encoding(std::move(typed), circle(), from, to);
  });
}

}  // namespace bitwright::one
