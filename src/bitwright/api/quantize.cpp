// The main job, and its first half on its own.
#include "bitwright/algorithms/calibrate.h"
#include "bitwright/algorithms/round_weights.h"
#include "bitwright/api/check.h"
#include "bitwright/api/refine.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/tails.h"

namespace bitwright {

struct Result::State {
  const Format* format;
  Graph graph;
  Storage storage;
  std::vector<Path> inputs;
  Report report;
};

namespace {

bool given(const Data& data) { return !std::holds_alternative<std::monostate>(data); }

void append(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

void require_suffix(const Format& format, const Path& output) {
  const Format* named = format_by_suffix(output);
  if (named != nullptr && named != &format) {
    throw usage_error("{}: the result is {}, so its name should end in {}", output.string(), format.name,
                      format.suffix);
  }
}

bool refining(const Job& job) { return job.recipe.effort != "fast"; }

/// Adds to `stats` what the plan needs and they lack. Returns whether that took samples.
bool complete(Stats& stats, const Job& job, const Graph& graph, const Plan& plan, const Samples& samples) {
  const bool histograms = range_method(job.recipe).needs_histograms();
  const Needs needs = unmet(needs_of(graph, job.format(), plan, histograms, refining(job) && samples.count > 0), stats);
  if (needs.empty()) return false;
  if (samples.count == 0) {
    throw error("{}: the range of '{}' is not known; give samples with --data, or choose --precision w8",
                job.model.name, needs.begin()->first);
  }
  Stats seen = calibrate(job.format().to_onnx(graph), samples, needs, job.workers);
  seen.values.merge(stats.values);
  seen.patches.merge(stats.patches);
  stats = std::move(seen);
  return true;
}

void describe_decisions(Job& job, const Graph& graph, const Plan& plan) {
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Label label = graph.label(graph.nodes[id]);
    job.report.nodes.push_back({label.name, label.op, plan.decisions[id].precision, plan.decisions[id].reason});
  }
  if (std::ranges::none_of(plan.decisions, &Decision::quantized)) {
    job.report.warnings.emplace_back("no node could be quantized, so the result is still a float model");
  } else if (!job.target.note.empty() && job.report.precision == "int8") {
    job.report.notes.push_back(job.target.note);
  }
}

void require_integer(const Job& job, const Graph& graph, const Plan& plan) {
  std::vector<std::string> floats;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (plan.decisions[id].precision != kFloat) continue;
    const Label label = graph.label(graph.nodes[id]);
    floats.push_back(fmt::format("{} '{}' ({})", label.op, label.name, plan.decisions[id].reason));
  }
  if (floats.empty()) return;
  throw error(
      "the target {} is integer throughout, but {} would stay float: {}; cut them off with --outputs, or choose "
      "--target {}",
      job.target.name, counted(floats.size(), "op"), join(floats), job.format().default_target);
}

/// The lowered graph. The float one that it was made from ends with this function.
Graph build(Job& job, const SampleSplit& samples) {
  Stats stats = stored_stats(job);
  const bool refines = refining(job) && (samples.calibration().count > 0 || !stats.patches.empty());
  Graph graph = refines ? with_biases(prepare(job), job.format()) : prepare(job);
  Choices choices = choices_for(job, graph);
  job.report.calibration_samples = stats.samples;

  Plan plan;
  bool calibrated = false;
  for (bool settled = false; !settled;) {
    plan = assign(graph, job.format(), job.target, choices);
    if (job.target.integer_only) require_integer(job, graph, plan);
    calibrated |= complete(stats, job, graph, plan, samples.calibration());
    const std::vector<std::string> avoided = avoid_unusable_values(choices, graph, plan, stats);
    append(job.report.warnings, avoided);
    const std::vector<std::string> mixed = avoid_mixed_scales(choices, graph, job.format(), plan, stats);
    append(job.report.notes, mixed);
    settled = avoided.empty() && mixed.empty();
  }

  samples.describe(job.report, calibrated);
  if (calibrated && !samples.held_out() && !job.recipe.no_check) {
    job.report.warnings.emplace_back(
        "too few samples to keep any out, so the result is judged on those it was fitted to");
  }
  append(job.report.warnings, dead_values(graph, plan, stats));
  describe_decisions(job, graph, plan);
  Graph typed = refines && !stats.patches.empty() ? refine(job, graph, plan, stats, samples)
                                                  : quantize_quickly(job, std::move(graph), plan, stats);
  job.workers.poll();
  return job.format().lower(std::move(typed), job.target);
}

}  // namespace

Result quantize(const Model& model, const Data& data, const Recipe& recipe, const Data& eval_data,
                const Monitor& monitor) {
  if (recipe.min_snr || recipe.max_flips || recipe.max_size) {
    throw usage_error("quantize takes no budget; hold its result to one with compare");
  }
  Job job = open_job(model, recipe, given(data) || !recipe.stats.empty(), monitor);
  require_reportable(recipe, job.files);
  const SampleSplit samples(job, data, eval_data);
  // A bad sample should stop the job before the long part, not after it.
  job.workers.for_each("", samples.evaluation().count, [&](size_t index) { samples.evaluation().read(index); });

  Graph lowered = build(job, samples);
  check(job, lowered, samples.evaluation());
  conclude(job.report, recipe);
  return Result(std::make_shared<Result::State>(
      Result::State{&job.format(), std::move(lowered), {recipe.external_data}, job.files, std::move(job.report)}));
}

size_t calibrate(const Model& model, const Data& data, const Path& output, const Recipe& recipe,
                 const Monitor& monitor) {
  if (!given(data)) throw usage_error("calibrating needs samples; give --data");
  Job job = open_job(model, recipe, true, monitor);
  require_distinct(output, job.files);
  require_writable(output);
  const Samples samples = draw_samples(data, input_values(job.original()), recipe, job.workers);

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
  if (const Format* format = format_by_suffix(model.path)) require_suffix(*format, output);
  require_distinct(output, {model.path});
  require_writable(output);
}

}  // namespace bitwright
