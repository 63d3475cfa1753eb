#include "bitwright/formats/tflite/metadata.h"

#include <algorithm>
#include <cmath>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/record.h"

namespace bitwright::tflite_format {
namespace {

constexpr int64_t kRgb = 1;
constexpr int64_t kGrey = 2;

/// The field in a table's `slot`, counted from 0. A union's tag has the slot before.
FieldType field(std::string name, int slot, Kind kind, bool list, std::string target = "") {
  return {.name = std::move(name),
          .kind = kind,
          .list = list,
          .width = kind == Kind::Signed ? 1U : 4U,
          .entry = static_cast<uint16_t>(4 + 2 * slot),
          .target = std::move(target)};
}

/// Only the fields that are read. Later versions of the schema add fields and members, so all others are let pass.
Schema make_schema() {
  using enum Kind;
  Schema schema{.identifier = "M001"};
  const auto table = [&](const std::string& name, std::vector<FieldType> fields) {
    schema.tables[name] = {name, std::move(fields), UINT16_MAX};
  };
  const auto one_of = [&](const std::string& name, int64_t tag, const std::string& member) {
    auto& names = schema.enumerations[name].names;
    for (int64_t each = 1; each <= UINT8_MAX; ++each) names[each] = each == tag ? member : "Other";
  };
  table("Model", {field("subgraphs", 3, Table, true, "Subgraph")});
  table("Subgraph", {field("inputs", 2, Table, true, "Tensor"), field("outputs", 3, Table, true, "Other")});
  table("Tensor", {field("content", 3, Table, false, "Content"), field("steps", 4, Table, true, "Step")});
  table("Content", {field("properties", 1, Union, false, "Properties")});
  one_of("Properties", 2, "Image");
  table("Image", {field("colours", 0, Signed, false)});
  table("Step", {field("options", 1, Union, false, "Options")});
  one_of("Options", 1, "Normalisation");
  table("Normalisation", {field("mean", 0, Float, true), field("std", 1, Float, true)});
  table("Other", {});
  return schema;
}

Normalisation normalisation_of(const Record& options) {
  const Floats& mean = options.get<Floats>("mean");
  const Floats& deviation = options.get<Floats>("std");
  if (mean.empty() || deviation.empty()) throw error("its normalisation lacks the mean or the std");
  const auto is_finite = [](float x) { return std::isfinite(x); };
  const auto can_divide = [](float x) { return std::isnormal(x); };
  if (!std::ranges::all_of(mean, is_finite) || !std::ranges::all_of(deviation, can_divide)) {
    throw error("its normalisation has a std of 0, or a number that is not finite");
  }
  return {mean, deviation};
}

InputMetadata input_of(const Record& tensor) {
  const int64_t colours = tensor.child("content").child("properties").integer("colours");
  InputMetadata input{.channels = colours == kRgb ? 3U : colours == kGrey ? 1U : 0U};
  for (const Record& step : tensor.get<Records>("steps")) {
    const Record& options = step.child("options");
    if (options.table != "Normalisation") continue;
    if (input.normalisation) throw error("it normalises one input twice");
    input.normalisation = normalisation_of(options);
  }
  return input;
}

Metadata parse_metadata(const Bytes& bytes, size_t inputs) {
  static const Schema schema = make_schema();
  if (bytes.view.size() < 8 || as_text(bytes).substr(4, 4) != schema.identifier) {
    throw error("it lacks the identifier {}", schema.identifier);
  }
  const Record model = decode_model(bytes, schema);
  const Records& subgraphs = model.get<Records>("subgraphs");
  if (subgraphs.empty()) return {};
  Metadata metadata{.outputs = subgraphs[0].get<Records>("outputs").size()};
  for (const Record& tensor : subgraphs[0].get<Records>("inputs")) metadata.inputs.push_back(input_of(tensor));
  if (!metadata.inputs.empty() && metadata.inputs.size() != inputs) {
    throw error("it describes {}, and the model has {}", counted(metadata.inputs.size(), "input"), inputs);
  }
  return metadata;
}

}  // namespace

Metadata metadata_of(const Graph& graph) {
  const Record model = unpack(graph.extra);
  for (const Record& entry : model.get<Records>("metadata")) {
    if (entry.get<std::string>("name") != "TFLITE_METADATA") continue;
    return parse_metadata(entry.get<Bytes>("data"), graph.main().inputs.size());
  }
  return {};
}

}  // namespace bitwright::tflite_format
