#include "bitwright/api/mixer.h"

#include "bitwright/api/idle_options.h"
#include "bitwright/api/refine.h"
#include "bitwright/formats/onnx/run_time_weights.h"
#include "bitwright/plan/roundings.h"

namespace bitwright {

void describe_decisions(Job& job, const Graph& graph, const Plan& plan, const Mix& mix) {
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (is_rounding(graph.nodes[id])) continue;
    const Label label = graph.label(graph.nodes[id]);
    job.report.nodes.push_back({label.name, label.op, plan.decisions[id].precision, plan.decisions[id].reason});
  }
  const auto is_dynamic = [](const Quantizer& own) { return std::holds_alternative<Dynamic>(own.source); };
  if (std::ranges::any_of(plan.quantizers, is_dynamic)) {
    job.report.notes.emplace_back(
        "dynamic layers find their range in each run, so a result may vary a little with "
        "the rest of its batch; w8 does not");
  }
  if (std::ranges::none_of(plan.decisions, &Decision::quantized)) {
    if (job.recipe.tune_speed && !mix.empty()) return;  // It has said why.
    job.report.warnings.emplace_back("no node could be quantized, so the result is still a float model");
  } else if (!job.target.note.empty() && (job.report.precision == "int8" || job.target.integer_only)) {
    job.report.notes.push_back(job.target.note);
  }
}

Mixer::Mixer(Job& job, const SampleSplit& samples)
    : job_(job), samples_(samples), draft_(draft_plan(job, samples.calibration())) {}

Built Mixer::build(const Mix& mix, bool keep_candidate) { return build_from(draft_, mix, keep_candidate, {}); }

Built Mixer::build_last(const Mix& mix, const SlowStep& slow_step) && {
  return build_from(std::move(draft_), mix, false, slow_step);
}

Built Mixer::build_from(Planned planned, const Mix& mix, bool keep_candidate, const SlowStep& slow_step) {
  Job& job = job_;
  Report before = job.report;
  auto [graph, choices, plan, stats, calibrated, table] =
      finish_plan(job, std::move(planned), mix, samples_.calibration());
  if (slow_step) job.report.training = Training{};
  samples_.describe(job.report, calibrated);
  if ((calibrated || slow_step) && !samples_.held_out() && !job.recipe.no_check) {
    job.report.warnings.emplace_back(
        "too few samples to keep any out, so the result is judged on those it was fitted to");
  }
  std::ranges::copy(dead_values(graph, plan, stats), std::back_inserter(job.report.warnings));
  const bool has_data = samples_.calibration().count > 0 || stats.samples > 0;
  std::ranges::copy(idle_options(job, plan, has_data), std::back_inserter(job.report.warnings));
  describe_decisions(job, graph, plan, mix);
  const Graph floats = job.recipe.convert_at_run_time ? graph : Graph{};
  const bool keep = keep_candidate || slow_step;
  auto [typed, candidate] = job.recipe.effort != "fast" && !stats.patches.empty()
                                ? refine(job, graph, plan, stats, samples_.for_refining(job), keep)
                                : quantize_quickly(job, std::move(graph), plan, stats, keep);
  if (candidate && slow_step) {
    graph = typed = {};
    stats = {};
    typed = typed_graph(slow_step(*std::exchange(candidate, std::nullopt)), plan);
  }
  job.workers.poll();
  Graph lowered = job.recipe.convert_at_run_time && job.format().is_onnx()
                      ? onnx_format::with_run_time_weights(job.format().lower(typed, job.target), typed, floats)
                      : job.format().lower(std::move(typed), job.target);
  // Preparing and smoothing only serve quantizing, and may cost time.
  if (!mix.empty() && plan.quantizers.empty() && !slow_step) {
    lowered = job.original();
    job.report.notes.erase(job.report.notes.begin(), job.report.notes.begin() + std::ssize(before.notes));
  }
  return {mix,
          std::move(plan),
          std::move(lowered),
          std::move(candidate),
          std::move(table),
          std::exchange(job.report, std::move(before))};
}

}  // namespace bitwright
