// Quantization-aware training: quantize's pipeline, with epochs between refining and the check.
#include "bitwright/algorithms/fine_tune.h"
#include "bitwright/api/halves.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/api/options.h"
#include "bitwright/api/quantize.h"
#include "bitwright/base/hash.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr int64_t kMostTexts = 100'000;  // their tokens are held in memory
constexpr float kLearningRate = 0.002F;

void require_trainable(const Job& job) {
  const Recipe& recipe = job.recipe;
  if (has_only_floats(job)) {
    throw usage_error("--precision {} has no codes or scales to learn; use quantize", recipe.precision);
  }
  if (recipe.convert_at_run_time) {
    throw usage_error("--convert-at-run-time keeps the weights that the model came with, so train cannot take it");
  }
}

void require_checkpoint_path(const Job& job, std::initializer_list<const Data*> sources) {
  const Recipe& recipe = job.recipe;
  if (recipe.resume && recipe.checkpoint.empty()) throw usage_error("to resume, name the checkpoint");
  if (recipe.checkpoint.empty()) return;
  require_distinct(recipe.checkpoint, job.files);
  for (const Data* source : sources) {
    if (const auto* path = std::get_if<Path>(source)) require_distinct(recipe.checkpoint, {*path});
  }
  require_writable(recipe.checkpoint);
}

uint64_t hash_of(std::string_view text) { return hashed(0, std::as_bytes(std::span(text))); }

/// Reads every sample, so that a bad one stops the job before the long part. Sets `course.same_shapes`.
Origin survey(const Job& job, Course& course) {
  Origin origin{{"another model", fingerprint(job.original())}};
  for (const Option& option : options()) {
    // More epochs may be added to a run.
    if (!option.saved || option.name == "epochs") continue;
    // These show in the samples and in the model that training starts from.
    if (option.name == "mix" || option.name == "held_out") continue;
    origin["another " + option.flag()] = hash_of(join(option_values(job.recipe, option), "\n"));
  }
  uint64_t& data = origin["other samples"];
  uint64_t& labels = origin["other labels"];
  const Sample first = course.training.read(0);
  course.same_shapes = true;
  for (const Samples* samples : {&course.training, &course.held_out}) {
    job.workers.for_each_then("Reading", samples->count, [&](size_t index) {
      return [&, index, sample = samples->read(index)] {
        for (const Tensor& input : sample) data = hashed(data + 1, input.bytes().view);
        course.same_shapes &= std::ranges::equal(sample, first, {}, &Tensor::shape, &Tensor::shape);
        if (course.labelled)
          labels = hashed(labels + 1, std::as_bytes(course.labelled->labels.of(samples->name(index))));
      };
    });
  }
  return origin;
}

TrainingState state_to_start_from(const Recipe& recipe, const Origin& origin) {
  if (!recipe.resume) return {origin};
  TrainingState state = read_checkpoint(recipe.checkpoint, origin);
  if (std::ssize(state.epochs) - 1 > recipe.epochs) {
    throw error("{} has {} behind it already; give at least that many --epochs", recipe.checkpoint,
                counted(state.epochs.size() - 1, "epoch"));
  }
  return state;
}

}  // namespace

Result train(const Model& model, const Data& data, const Recipe& recipe, const Data& eval_data, const Data& labels,
             const Monitor& monitor, const std::function<void(const Epoch&)>& on_epoch, const Metric& metric) {
  require_scorable(recipe, {recipe.max_drop && !metric ? labels : Data(), metric});
  if (!given(data)) throw usage_error("training needs samples; give --data");
  Job job = open_quantizing_job(model, recipe, true, monitor);
  require_trainable(job);
  require_checkpoint_path(job, {&data, &eval_data, &labels});
  Course course{.epochs = static_cast<size_t>(recipe.epochs),
                .batch_size = static_cast<size_t>(recipe.batch_size),
                .learning_rate = static_cast<float>(recipe.learning_rate.value_or(kLearningRate)),
                .seed = static_cast<uint64_t>(recipe.seed),
                .checkpoint = recipe.checkpoint,
                .on_epoch = on_epoch};

  Recipe reading = for_labels(job.recipe, labels);
  if (reading.samples == 0 && !recipe.tokenizer.empty()) reading.samples = kMostTexts;
  Samples all = samples_for(job.model, data, reading, job.workers);
  course.labelled = read_labels(job.model, labels, all, job.report.notes, job.workers);
  const SampleSplit samples(job, drawn_from(std::move(all), recipe), eval_data,
                            {.held_out = 512, .calibration = 256, .always_hold_out = given(labels)});
  course.training = samples.training();
  course.held_out = samples.validation();

  Origin origin = survey(job, course);
  state_to_start_from(recipe, origin);  // A checkpoint that does not fit need not wait for calibration.
  return quantized(job, samples, {course.labelled, metric}, [&](Candidate start) {
    origin["other statistics, another target file or another release"] = fingerprint(start.graph);
    return fine_tune(std::move(start), job.format(), course, state_to_start_from(recipe, origin), job.workers,
                     job.report);
  });
}

}  // namespace bitwright
