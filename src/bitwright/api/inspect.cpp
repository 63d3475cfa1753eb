// The commands that only read: inspect, verify and targets.
#include "bitwright/api/checkpoints.h"
#include "bitwright/api/models.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/verify.h"
#include "bitwright/runtime/session.h"

namespace bitwright {

Inspection inspect(const Model& model) {
  const OpenModel open = open_model(model);
  const Graph typed = open.format->lift(open.stored.graph);
  Inspection inspection{open.name, open.checkpoint ? "mxnet" : open.format->name, open.stored.size, typed.opsets};
  for (const Value& input : input_values(typed)) inspection.inputs.push_back(describe_port(input));
  for (const Value& output : output_values(typed)) inspection.outputs.push_back(describe_port(output));
  inspection.nodes = describe_nodes(typed, *open.format);

  const Uses uses(typed);
  for (ValueId id = 0; id < std::ssize(typed.values); ++id) {
    const Value& value = typed.values[id];
    if (!uses.used(id)) continue;
    const PortReport port = describe_port(value);
    if (value.data) inspection.constant_bytes[port.type] += value.data.bytes().view.size();
    if (const auto& encoding = value.encoding) {
      inspection.quantized.push_back({port.name, port.type, port.shape, static_cast<bool>(value.data),
                                      encoding->scheme.granularity.channel_axis(), encoding->scale,
                                      encoding->zero_point});
    }
  }
  return inspection;
}

Verification verify(const Model& model, const std::string& target_name) {
  const OpenModel open = open_model(model);
  const Target target = target_for(open, target_name);
  const Graph typed = open.format->lift(as_written(open));
  Verification verification{open.name, target.name, 0, violations(typed, *open.format, target)};
  for (const NodeReport& node : describe_nodes(typed, *open.format)) {
    if (Decision{node.precision}.quantized()) ++verification.quantized_nodes;
  }
  return verification;
}

std::vector<TargetSummary> targets() {
  std::vector<TargetSummary> all;
  for (const std::string& name : builtin_targets()) {
    const Target target = load_target(name);
    all.push_back({target.name, target.format, target.description});
  }
  return all;
}

std::string target_json(const std::string& name) { return resolved_target_json(name); }

void use_onnxruntime(const Path& library) { set_onnxruntime_library(library); }

std::string version() { return BITWRIGHT_VERSION; }

}  // namespace bitwright
