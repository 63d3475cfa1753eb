// The main job, and its first half on its own.
#include "bitwright/api/quantize.h"

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/api/activation_ranges.h"
#include "bitwright/api/check.h"
#include "bitwright/api/checkpoints.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/api/options.h"
#include "bitwright/api/planning.h"
#include "bitwright/api/refine.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/run_time_weights.h"

namespace bitwright {

struct Result::State {
  const Format* format;
  Graph graph;
  Storage storage;
  std::vector<Path> inputs;
  Report report;
};

namespace {

bool refining(const Job& job) { return job.recipe.effort != "fast"; }

void describe_decisions(Job& job, const Graph& graph, const Plan& plan) {
  for (NodeId id = 0; id < graph.node_count(); ++id) {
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
    job.report.warnings.emplace_back("no node could be quantized, so the result is still a float model");
  } else if (!job.target.note.empty() && job.report.precision == "int8") {
    job.report.notes.push_back(job.target.note);
  }
}

/// The lowered graph. The float one that it was made from ends with this function.
Graph build(Job& job, const SampleSplit& samples, RangeTable& table, const std::function<Candidate(Candidate)>& train) {
  auto [graph, choices, plan, stats, calibrated, ranges] = make_plan(job, samples.calibration());
  table = std::move(ranges);
  if (train) job.report.training = Training{};
  samples.describe(job.report, calibrated);
  if ((calibrated || train) && !samples.held_out() && !job.recipe.no_check) {
    job.report.warnings.emplace_back(
        "too few samples to keep any out, so the result is judged on those it was fitted to");
  }
  std::ranges::copy(dead_values(graph, plan, stats), std::back_inserter(job.report.warnings));
  describe_decisions(job, graph, plan);
  const Graph floats = job.recipe.convert_at_run_time ? graph : Graph{};
  const bool keep = train != nullptr;
  auto [typed, candidate] = refining(job) && !stats.patches.empty()
                                ? refine(job, graph, plan, stats, samples, keep)
                                : quantize_quickly(job, std::move(graph), plan, stats, keep);
  if (candidate && train) {
    graph = typed = {};
    stats = {};
    typed = typed_graph(train(std::move(*candidate)), plan);
  }
  job.workers.poll();
  if (job.recipe.convert_at_run_time && job.format().name == "onnx") {
    return onnx_format::with_run_time_weights(job.format().lower(typed, job.target), typed, floats);
  }
  return job.format().lower(std::move(typed), job.target);
}

}  // namespace

Job open_quantizing_job(const Model& model, const Recipe& recipe, bool has_data, const Monitor& monitor) {
  if (recipe.min_snr || recipe.max_flips || recipe.max_size) {
    throw usage_error("quantize takes no budget; hold its result to one with compare");
  }
  Job job = open_job(model, recipe, has_data, monitor);
  require_reportable(recipe, job.files);
  require_table_saveable(job);
  return job;
}

Result quantized(Job& job, const SampleSplit& samples, const std::function<Candidate(Candidate)>& train) {
  const Recipe& recipe = job.recipe;
  take_shapes(job.model, samples.evaluation(), job.target);
  // A bad sample should stop the job before the long part, not after it.
  job.workers.for_each("", samples.evaluation().count, [&](size_t index) { samples.evaluation().read(index); });

  RangeTable table;
  Graph lowered = build(job, samples, table, train);
  check(job, lowered, samples.evaluation());
  conclude(job.report, recipe);
  if (!recipe.save_range_table.empty()) write_range_table(table, recipe.save_range_table);
  return Result(std::make_shared<Result::State>(
      Result::State{&job.format(), std::move(lowered), {recipe.external_data}, job.files, std::move(job.report)}));
}

Result quantize(const Model& model, const Data& data, const Recipe& recipe, const Data& eval_data,
                const Monitor& monitor) {
  for (const Option& option : options()) {
    if (option.commands == Option::Train && !is_idle(recipe, option)) {
      throw usage_error("quantize takes no {}; that is for train", option.flag());
    }
  }
  Job job = open_quantizing_job(model, recipe, given(data) || !recipe.stats.empty(), monitor);
  return quantized(job, SampleSplit(job, data, eval_data));
}

size_t calibrate(const Model& model, const Data& data, const Path& output, const Recipe& recipe,
                 const Monitor& monitor) {
  if (!given(data)) throw usage_error("calibrating needs samples; give --data");
  Job job = open_job(model, recipe, true, monitor);
  if (job.recipe.ranges == "run-time") throw usage_error("--ranges run-time needs no statistics; give it to quantize");
  require_distinct(output, job.files);
  require_writable(output);
  const Samples samples = samples_for(job.model, data, recipe, job.workers);
  take_shapes(job.model, samples, job.target);

  // Every value is observed, so that the file serves any later choice of target, placement and ranges.
  const Graph graph = prepare(job);
  const Needs needs = all_needs(graph, job.format(), refining(job));
  Stats stats = calibrate(job.format().to_onnx(graph), samples, needs, job.workers);
  stats.model = fingerprint(job.original());
  write_stats(stats, output);
  return samples.count;
}

const Report& Result::report() const { return state_->report; }

void Result::save(const Path& path) const {
  require_suffix(*state_->format, path);
  require_distinct(path, state_->inputs);
  const std::string& data = state_->storage.external_data;
  require_distinct(data.empty() ? Path(path) += ".data" : path.parent_path() / data, state_->inputs);
  state_->format->write(state_->graph, path, state_->storage);
}

void require_saveable(const Model& model, const Path& output) {
  if (const Format* format = is_checkpoint(model) ? &onnx_format::format() : format_by_suffix(model.path)) {
    require_suffix(*format, output);
  }
  require_distinct(output, {model.path, model.params});
  require_writable(output);
}

}  // namespace bitwright
