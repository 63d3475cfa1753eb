// The commands that write a model without data: convert and edit.
#include <map>

#include "bitwright/api/models.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/opset.h"
#include "bitwright/ir/builder.h"
#include "bitwright/plan/edit.h"
#include "bitwright/plan/fake_quantize.h"
#include "bitwright/plan/verify.h"

namespace bitwright {
namespace {

/// Runs `action`, and puts the model's name in front of any complaint about it.
template <class Action>
auto about(const OpenModel& model, Action action) {
  try {
    return action();
  } catch (const Error& failure) {
    throw Error(printable(model.name) + ": " + failure.what(), failure.kind());
  }
}

void require_replaceable(const OpenModel& model, const Path& output, const std::string& external_data) {
  require_distinct(output, model.stored.files);
  require_distinct(external_data.empty() ? Path(output) += ".data" : output.parent_path() / external_data,
                   model.stored.files);
  require_writable(output);
}

/// Lowering to ONNX gives a value's name to the real numbers, and lifting reads it from the codes. This leaves it with
/// the codes, so that the next edit finds it.
void name_codes(Graph& lowered, const Graph& typed) {
  Builder builder(lowered);
  const auto was_codes = [&](ValueId id) { return id < std::ssize(typed.values) && typed.values[id].encoding; };
  for (const Node& node : lowered.nodes) {
    if (node.is("QuantizeLinear") && was_codes(node.inputs[0])) builder.swap_names(node.inputs[0], node.outputs[0]);
  }
}

/// Beside int8 activations, 4-bit weights would need an opset in which ONNX Runtime cannot load the model.
void widen_weights_of_int8_models(Graph& graph) {
  const auto is_int8_activation = [](const Value& value) {
    return value.encoding && !value.data && value.dtype == DType::Int8;
  };
  if (std::ranges::none_of(graph.values, is_int8_activation)) return;
  for (Value& value : graph.values) {
    if (!value.data || !value.encoding || value.dtype != DType::Int4) continue;
    value.set_data(value.data.cast(DType::Int8));
    value.encoding->scheme.type = DType::Int8;
  }
}

/// A TFLite or Circle model as an ONNX file that ONNX Runtime can load with its default settings.
Graph exported(OpenModel model, bool fake_quantized) {
  widen_weights_of_int8_models(model.stored.graph);
  // The runtime must not quantize a fake-quantized model's float layers again.
  Graph graph = whole_onnx_view(model, "cannot be converted", {.requantizes_float_layers = fake_quantized});
  // From opset 21 on, the runtime fails on int8 codes that it has moved past a Transpose. Only 4 and 16 bits need that.
  const bool needs_21 = std::ranges::any_of(graph.values, [](const Value& value) {
    return is_integer(value.dtype) && (bits_of(value.dtype) == 4 || bits_of(value.dtype) == 16);
  });
  if (!needs_21) graph.opsets[""] = 20;
  return graph;
}

void require_end_types(const Graph& before, const Graph& after, const Target& target) {
  for (const auto* ends : {&after.main().inputs, &after.main().outputs}) {
    for (const ValueId id : *ends) {
      const Value& end = after.values[id];
      if (end.dtype != before.values[id].dtype) require_end_type(target, end.name, end.dtype);
    }
  }
}

Graph edited(Graph typed, const Format& format, const Edits& edits, const Target& target) {
  require_editable(typed, format);
  if (!edits.requantize.empty())
    typed = requantize(std::move(typed), dtype_named(lower_case(edits.requantize)).value());
  for (const auto& [name, scale, zero_point] : edits.force_qparam) {
    typed = force_encoding(std::move(typed), format, name, scale, zero_point);
  }
  for (const auto& [source, destination] : edits.copy_qparam) {
    typed = copy_encoding(std::move(typed), format, source, destination);
  }
  Graph result = with_output_types(with_input_types(typed, edits.input_type), edits.output_type);
  require_end_types(typed, result, target);
  return result;
}

/// The violations of each rule that more nodes break than before, or that no tensor broke. Names do not count, as
/// conversions rename nodes, and neither does the number of tensors, to which they add.
std::vector<std::string> newly_broken(const std::vector<std::string>& before, std::vector<std::string> after) {
  const auto rule_of = [](const std::string& line) { return line.substr(line.rfind(": ") + 1); };
  std::map<std::string, int> old_counts;
  std::map<std::string, int> new_counts;
  for (const std::string& line : before) ++old_counts[rule_of(line)];
  for (const std::string& line : after) ++new_counts[rule_of(line)];
  std::erase_if(after, [&](const std::string& line) {
    return old_counts[rule_of(line)] >= (line.starts_with("tensor ") ? 1 : new_counts[rule_of(line)]);
  });
  return after;
}

void validate(const Edits& edits) {
  validate(Recipe{.input_type = edits.input_type, .output_type = edits.output_type});
  const std::string type = lower_case(edits.requantize);
  if (!type.empty() && type != "uint8" && type != "int8") {
    throw usage_error("--requantize {}: choose uint8 or int8", edits.requantize);
  }
  if (type.empty() && edits.force_qparam.empty() && edits.copy_qparam.empty() && edits.input_type.empty() &&
      edits.output_type.empty()) {
    throw usage_error(
        "nothing to edit; give --requantize, --force-qparam, --copy-qparam, --input-type or --output-type");
  }
}

bool asks_for_16_bits(const Edits& edits) {
  const auto wide = [](const std::string& rule) { return lower_case(rule).ends_with("int16"); };
  return std::ranges::any_of(edits.input_type, wide) || std::ranges::any_of(edits.output_type, wide);
}

}  // namespace

void convert(const Model& model, const Path& output, const Conversion& conversion) {
  const Recipe recipe{
      .input_shape = conversion.input_shape, .outputs = conversion.outputs, .external_data = conversion.external_data};
  validate(recipe);
  const Format* wanted = format_by_suffix(output);
  if (wanted == nullptr) {
    throw usage_error("{}: its suffix chooses the format; end it in .onnx, .tflite or .circle", output.string());
  }
  if (!wanted->is_onnx() && !recipe.external_data.empty()) {
    throw usage_error("{}: only ONNX has external data; leave --external-data out", output.string());
  }
  OpenModel open = open_model(model, recipe);
  const Format& format = *open.format;
  if (format.is_onnx() && wanted != &format) {
    throw error("{}: {} cannot be converted to {}; export that from the model's framework", open.name,
                open.checkpoint ? "MXNet" : "ONNX", wanted->name);
  }
  require_replaceable(open, output, recipe.external_data);

  open = with_interface(std::move(open), recipe);
  Graph& graph = open.stored.graph;
  if (conversion.fake_quantize) {
    // ONNX Runtime would add these pairs itself, and for int8 from opset 21 on it then fails to load the result.
    const bool after_moves = wanted->is_onnx();
    graph = about(open, [&] {
      return format.lower(fake_quantized(format.lift(graph), format, after_moves), target_for(open, ""));
    });
  }
  if (wanted->is_onnx() && wanted != &format) graph = exported(open, conversion.fake_quantize);
  wanted->write(graph, output, {recipe.external_data});
}

std::vector<std::string> edit(const Model& model, const Path& output, const Edits& edits) {
  constexpr int64_t kOpsetFor16Bits = 21;
  validate(edits);
  const OpenModel open = open_model(model);
  const Format& format = *open.format;
  require_suffix(format, output);
  require_replaceable(open, output, "");
  Target target = target_for(open, edits.target);
  target.requantizes_float_layers = false;  // An edit adds no nodes but conversions.

  Graph stored = open.stored.graph;
  if (format.is_onnx() && asks_for_16_bits(edits))
    stored = onnx_format::raise_opset(std::move(stored), kOpsetFor16Bits);
  const Graph before = format.lift(std::move(stored));
  const Graph after = about(open, [&] { return edited(before, format, edits, target); });
  Graph lowered = format.lower(after, target);
  if (format.is_onnx()) name_codes(lowered, after);

  const std::vector<std::string> remaining = violations(format.lift(lowered), format, target);
  const std::vector<std::string> broken = newly_broken(violations(before, format, target), remaining);
  if (!broken.empty()) {
    throw Error(printable(fmt::format("{}: the edit breaks the rules of the target {}: {}; nothing was written, so "
                                      "change the edit or --target",
                                      open.name, target.name, join_some(broken, 1))),
                Error::Kind::Rejected);
  }
  format.write(lowered, output, {});
  return remaining;
}

}  // namespace bitwright
