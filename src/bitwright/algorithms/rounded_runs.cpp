#include "bitwright/algorithms/rounded_runs.h"

#include <set>
#include <unordered_map>

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/target.h"
#include "bitwright/runtime/probes.h"

namespace bitwright {
namespace {

/// A node that passes codes on names no scale for its output, nor for a constant among them, such as its padding.
void follow_bare_codes(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.input(0) == kNone || !graph.values[node.inputs[0]].encoding || !node.bodies().empty()) continue;
    const Value& from = graph.values[node.inputs[0]];
    if (bits_of(from.dtype) > 16) continue;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        if (id == kNone || graph.values[id].encoding || graph.values[id].dtype != from.dtype) continue;
        graph.values[id].encoding = from.encoding;
      }
    }
  }
}

/// By name, the values that are rounded. Those that are only moved along their grid are not.
std::unordered_map<std::string, Encoding> roundings(const TypedModel& model) {
  const Graph& graph = model.graph;
  std::unordered_map<std::string, Encoding> all;
  for (const Value& value : graph.values) {
    if (value.encoding && !value.data && value.encoding->scale.size() <= 1) all.emplace(value.name, *value.encoding);
  }
  for (const Node& node : graph.nodes) {
    const Traits traits = model.format->traits(graph, node);
    if (traits.kind != OpKind::Move) continue;
    for (const ValueId id : node.outputs) {
      if (id == kNone || !graph.values[id].encoding) continue;
      const auto on_grid = [&](int slot) {
        const std::optional<Encoding>& own = graph.values[node.inputs[slot]].encoding;
        return own && own->same_meaning(graph.values[id].encoding.value());
      };
      if (std::ranges::all_of(traits.all(node, Role::Data), on_grid)) all.erase(graph.values[id].name);
    }
  }
  return all;
}

}  // namespace

void round_to(const Encoding& encoding, const Probed& probed) {
  if (is_half(encoding.scheme.type))
    return round_to_half(probed.values, encoding.scheme.type, probed.replacement.data());
  const Tensor values(DType::Float32, {std::ssize(probed.values)}, Bytes{std::as_bytes(probed.values)});
  const Encoding grid = encoding.dynamic() ? encode(encoding.scheme, {extent_of(probed.values).range}) : encoding;
  const Tensor rounded = fake_quantize(values, grid);
  std::ranges::copy(rounded.values<float>(), probed.replacement.begin());
}

Graph float32_view(TypedModel model, std::map<std::string, DType>* halves) {
  Graph& graph = model.graph;
  follow_bare_codes(graph);
  for (Value& value : graph.values) {
    if (!value.encoding) continue;
    if (value.data) value.set_data(dequantize(value.data, *value.encoding));
    value.dtype = DType::Float32;
    value.encoding.reset();
  }
  Builder builder(graph);
  for (Node& node : graph.nodes) {
    // Only a lifted MatMul has this attribute.
    if (!node.is("MatMul") || node.get<int64_t>("transB") == 0) continue;
    node.inputs[1] = builder.constant("transposed", graph.values[node.inputs[1]].data.transposed({1, 0}));
    node.erase("transB");
  }
  graph = model.format->lower(tidy(std::move(graph)), Target{});
  const Graph narrow = onnx_format::format().lower(model.format->to_onnx(std::move(graph)), Target{});
  for (const Value& value : narrow.values) {
    if (halves != nullptr && is_half(value.dtype)) halves->emplace(value.name, value.dtype);
  }
  return onnx_format::widen_halves(narrow);
}

RoundedRuns::RoundedRuns(const TypedModel& quantized, const std::vector<LayerPair>& pairs) {
  std::map<std::string, DType> halves;
  const Graph view = float32_view(quantized, &halves);
  std::unordered_map<std::string, Stop> stops;
  for (const auto& [name, type] : halves) stops[name].half = type;
  for (const auto& [name, encoding] : roundings(quantized)) {
    stops[name].encoding = encoding;
    // Codes that start at zero do the work of a ReLU.
    if (!encoding.dynamic() && encoding.range().min == 0) stops[name].clamp.min = 0;
  }
  for (size_t i = 0; i < pairs.size(); ++i) {
    stops[pairs[i].quantized_value].pair = i;
    stops[pairs[i].quantized_value].clamp = pairs[i].clamp;
  }
  std::set<BodyId> scanned;
  for (const Node& node : view.nodes) {
    if (node.is("Scan")) std::ranges::copy(node.bodies(), std::inserter(scanned, scanned.end()));
  }
  SessionOptions options{.in_line = true};
  for (const ValueId id : computed_values(view, [&](const std::string& name) { return stops.contains(name); })) {
    // A Scan needs the shapes in its body, which a probe hides.
    if (view.values[id].dtype != DType::Float32 || scanned.contains(view.values[id].body)) continue;
    options.probes.push_back(id);
    stops_.push_back(stops.at(view.values[id].name));
  }
  model_ = {"the quantized model", std::make_shared<Session>(view, options, "its simulation")};
  for (const ValueId id : view.feeds()) model_.inputs.push_back(view.values[id]);
}

void RoundedRuns::run(const std::vector<Value>& inputs, const Sample& sample, bool rounds, const Visit& visit) const {
  const Observer observer = [&](const Probed& probed) {
    const Stop& stop = stops_[probed.index];
    if (probed.values.empty()) return;
    const auto clamped = [&](float value) { return std::min(std::max(value, stop.clamp.min), stop.clamp.max); };
    if (rounds && stop.encoding) {
      round_to(*stop.encoding, probed);
    } else if (rounds && is_half(stop.half)) {
      round_to_half(probed.values, stop.half, probed.replacement.data());
    } else {
      std::ranges::transform(probed.values, probed.replacement.begin(), clamped);
    }
    if (stop.pair) visit(*stop.pair, probed);
  };
  observing_with(observer, [&] { run_real(model_, inputs, sample); });
}

}  // namespace bitwright
