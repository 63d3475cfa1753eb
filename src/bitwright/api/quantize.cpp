// The main job, and its first half on its own.
#include "bitwright/api/quantize.h"
#include "bitwright/api/keep_learned.h"

#include "bitwright/api/activation_ranges.h"
#include "bitwright/api/budgeted.h"
#include "bitwright/api/calibration.h"
#include "bitwright/api/check.h"
#include "bitwright/api/checkpoints.h"
#include "bitwright/api/model_folder.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/api/options.h"
#include "bitwright/api/remarks.h"
#include "bitwright/api/saving.h"
#include "bitwright/api/tune_speed.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/format.h"

namespace bitwright {

struct Result::State {
  Graph graph;
  Saving saving;
  Report report;
  Recipe recipe;
};

namespace {

Built as_the_recipe_says(Job& job, const SampleSplit& samples, const SlowStep& slow_step) {
  if (job.learned) return with_learned_scales(job, samples);
  Mixer mixer(job, samples);
  Mix mix = mix_of(job, mixer.draft().graph, mixer.draft().choices);
  if (job.recipe.tune_speed) mix = tune_speed(job, mixer.draft(), mix, samples);
  return std::move(mixer).build_last(mix, slow_step);
}

/// Makes the result's report the job's.
void check(Job& job, Built& built, const SampleSplit& samples) {
  job.report = std::move(built.report);
  built.plan = {};
  check(job, built.lowered, samples.evaluation());
}

}  // namespace

Job open_quantizing_job(const Model& model, const Recipe& recipe, bool has_data, const Monitor& monitor,
                        bool takes_learned) {
  if (recipe.no_check && has_accuracy_budget(recipe)) {
    throw usage_error("a budget is confirmed by running the result, so leave out --no-check");
  }
  validate(recipe);
  OpenModel open = open_model(model, recipe);
  const Recipe filled = with_defaults_of(recipe, open);
  Job job = job_for(std::move(open), filled, has_data, monitor, takes_learned);
  job.replay.input_type = recipe.input_type;  // Those of a folder's caches follow from its other options.
  job.replay.output_type = recipe.output_type;
  take_folder(job);
  require_reportable(recipe, job.files);
  require_table_saveable(job);
  return job;
}

Result quantized(Job& job, const SampleSplit& samples, const Scoring& scoring, const SlowStep& slow_step) {
  const Recipe& recipe = job.recipe;
  Saving saving(job);
  take_shapes(job.model, samples.evaluation(), job.target);
  // A bad sample should stop the job before the long part, not after it.
  job.workers.for_each("", samples.evaluation().count, [&](size_t index) { samples.evaluation().read(index); });

  require_tunable(job, samples);
  Report before = job.report;
  Built built = has_budget(recipe) ? within_budget(job, samples, scoring, slow_step)
                                   : as_the_recipe_says(job, samples, slow_step);
  check(job, built, samples);
  if (!slow_step && !job.learned && may_repair(job, job.report)) {
    Report collapsed = std::exchange(job.report, std::move(before));
    if (std::optional<Built> better = repaired(job, samples, collapsed)) {
      built = std::move(*better);
      check(job, built, samples);
    } else {
      job.report = std::move(collapsed);
    }
  }
  if (job.device == Device::Cuda) {
    job.report.notes.emplace_back("the GPU only calibrates; the check and its speeds are the CPU's");
  }
  conclude(job.report, recipe);
  if (!recipe.save_range_table.empty()) write_range_table(built.table, recipe.save_range_table);
  return Result(std::make_shared<Result::State>(
      Result::State{std::move(built.lowered), std::move(saving), std::move(job.report), job.replay}));
}

Result quantize(const Model& model, const Data& data, const Recipe& recipe, const Data& eval_data,
                const Monitor& monitor, const Task& task) {
  for (const Option& option : options()) {
    if (option.commands == Option::Train && !is_idle(recipe, option)) {
      throw usage_error("quantize takes no {}; that is for train", option.flag());
    }
  }
  require_scorable(recipe, task);
  Job job = open_quantizing_job(model, recipe, given(data) || !recipe.stats.empty(), monitor, true);
  const Data labels_of_data = given(eval_data) ? Data() : task.labels;
  Samples all = samples_for(job.model, data, for_labels(job.recipe, labels_of_data), job.workers);
  Scoring scoring{read_labels(job.model, labels_of_data, all, job.report.notes, job.workers), task.metric};
  if (given(labels_of_data)) all = drawn_from(std::move(all), recipe);
  job.recipe.held_out = job.replay.held_out = held_out_for(recipe, task, all.count);
  const SampleSplit samples(job, std::move(all), eval_data, {});
  if (given(eval_data)) {
    scoring.labelled = read_labels(job.model, task.labels, samples.evaluation(), job.report.notes, job.workers);
  }
  return quantized(job, samples, scoring);
}

size_t calibrate(const Model& model, const Data& data, const Path& output, const Recipe& recipe,
                 const Monitor& monitor) {
  Remarks ignored;
  return calibrate(model, data, output, recipe, monitor, ignored);
}

size_t calibrate(const Model& model, const Data& data, const Path& output, const Recipe& recipe, const Monitor& monitor,
                 Remarks& remarks) {
  if (!given(data)) throw usage_error("calibrating needs samples; give --data");
  Job job = open_job(model, recipe, true, monitor);
  if (job.recipe.ranges == "run-time") throw usage_error("--ranges run-time needs no statistics; give it to quantize");
  require_distinct(output, job.files);
  require_writable(output);
  const Samples samples = samples_for(job.model, data, recipe, job.workers);
  remarks = {samples.notes, samples.warnings};
  take_shapes(job.model, samples, job.target);

  // Every value is observed, so that the file serves any later choice of target, placement and ranges.
  const Graph graph = prepare(job);
  const Needs needs = all_needs(graph, job.format(), recipe.effort != "fast");
  Stats stats = calibrate(job, job.format().to_onnx(graph), samples, needs);
  stats.model = fingerprint(job.original());
  write_stats(stats, output);
  return samples.count;
}

const Report& Result::report() const { return state_->report; }

const Recipe& Result::recipe() const { return state_->recipe; }

void Result::save(const Path& path) const { state_->saving.save(state_->graph, path); }

void require_saveable(const Model& model, const Path& output) {
  if (is_folder(model.path)) return require_folder_saveable(model.path, output);
  if (const Format* format = is_checkpoint(model) ? &onnx_format::format() : format_by_suffix(model.path)) {
    require_suffix(*format, output);
  }
  require_distinct(output, {model.path, model.params});
  require_writable(output);
}

}  // namespace bitwright
