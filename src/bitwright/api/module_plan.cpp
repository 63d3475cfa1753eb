#include "bitwright/api/module_plan.h"

#include "bitwright/api/check.h"
#include "bitwright/api/extracted.h"
#include "bitwright/api/module_model.h"
#include "bitwright/api/narrow_activations.h"
#include "bitwright/base/text.h"
#include "bitwright/nn/fake_quantized.h"
#include "bitwright/nn/find_sites.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/assign.h"

namespace bitwright::nn {
namespace {

/// All layers train at the same width, so all but depthwise ones are stored at it, the first and the last too. A layer
/// without an integer kernel still has its weights quantized.
Choices choices_of(const Job& job, const Graph& graph) {
  Choices choices = choices_for(job, graph);
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Traits traits = job.format().traits(graph, graph.nodes[id]);
    if (traits.kind != OpKind::Layer || !choices.nodes[id].quantized()) continue;
    if (traits.groups == 1 || traits.groups != traits.input_channels)
      choices.nodes[id].precision = job.report.precision;
    if (job.target.rule(graph.nodes[id]) == nullptr && job.target.has_precision("w8")) choices.nodes[id] = {"w8"};
  }
  return choices;
}

Error changed_since(const std::string& part) {
  return error("the module has changed since it was quantized, and has no '{}'; quantize it again", part);
}

/// Folding has scaled each channel and its largest weight alike, so the codes are those of training.
Encoding weight_encoding(const Tensor& weight, const Scheme& scheme, const Parameter* logarithms) {
  std::vector<Range> ranges = block_ranges(weight, scheme.granularity);
  for (Range& range : ranges) range = range.hull({-kLeastWeight, kLeastWeight});
  Encoding encoding = encode(scheme, ranges);
  for (size_t i = 0; logarithms != nullptr && i < logarithms->values().size(); ++i) {
    encoding.scale.at(i) *= std::exp(kStepPace * logarithms->values()[i]);
  }
  return encoding;
}

void pin(Quantizer& quantizer, Encoding encoding) {
  quantizer.encoding = std::move(encoding);
  quantizer.source = Pinned{};
}

}  // namespace

ModulePlan plan_module(Module& module, const std::vector<Value>& inputs, const Quantization& options) {
  Recipe recipe{.target = options.target, .granularity = "channel", .placement = options.placement};
  recipe.exclude = options.exclude;
  validate(recipe);
  const bool any_batch = options.target.empty() || !load_target(options.target).static_shapes;
  OpenModel model = model_of(module, inputs, any_batch);
  const bool packs = options.weight_bits <= 4 && target_for(model, options.target).has_precision("w4a8");
  recipe.precision = packs ? "w4a8" : "int8";

  ModulePlan planned{job_for(std::move(model), recipe, true, {})};
  Job& job = planned.job;
  planned.graph = prepare(job);
  const bool is_extracted = dynamic_cast<const Extracted*>(&module) != nullptr;
  const Graph traced = is_extracted ? trace(module, inputs, {.training = false}).graph : job.original();
  auto [plan, sites] = find_sites(planned.graph, job.format(), job.target, choices_of(job, planned.graph), traced,
                                  {options.weight_bits, options.activation_bits});
  planned.plan = std::move(plan);
  planned.sites = std::move(sites);
  return planned;
}

const Tensor& planned_weight(const ModulePlan& planned, const WeightSite& site) {
  return planned.graph.values[std::get<Observed>(planned.plan.quantizers[site.planned].source).values.at(0)].data;
}

Graph lower_module(ModulePlan& planned, const Module& owner) {
  Plan plan = planned.plan;
  std::vector<Encoding> narrow;
  for (const auto& [id, grid] : planned.sites.grids) {
    if (grid.fixed) continue;
    const ParameterPtr range = owner.parameter(range_name(grid));
    if (!range) throw changed_since(range_name(grid));
    const Encoding encoding = encoding_of(grid, *range, owner.parameter(step_name(grid)).get());
    if (encoding.scheme.bits < bits_of(encoding.scheme.type)) narrow.push_back(encoding);
    pin(plan.quantizers[id], widened(encoding));
  }
  for (const WeightSite& site : planned.sites.weights) {
    const ParameterPtr logarithms = owner.parameter(step_name(site));
    pin(plan.quantizers[site.planned], weight_encoding(planned_weight(planned, site), site.scheme, logarithms.get()));
  }
  if (const std::vector<ValueId> untracked = observed_values(planned.graph, plan); !untracked.empty()) {
    throw error("the range of '{}' cannot be followed in training; exclude the nodes that read it",
                planned.graph.values[untracked[0]].name);
  }
  plan = fit(std::move(plan), planned.graph, {}, {});

  Job& job = planned.job;
  Graph typed = with_narrow_activations(apply(planned.graph, plan), job.format(), job.target, narrow);
  Graph lowered = job.format().lower(std::move(typed), job.target);
  check(job, lowered, {});
  conclude(job.report, job.recipe);
  return lowered;
}

}  // namespace bitwright::nn
