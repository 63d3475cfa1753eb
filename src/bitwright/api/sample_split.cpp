#include "bitwright/api/sample_split.h"

#include "bitwright/algorithms/feedback.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/api/planning.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/data/switches.h"

namespace bitwright {
namespace {

constexpr size_t kLeastToSplit = 16;
constexpr size_t kMostHeldOutFrames = 1024;  // errors take time to build up

void add_new(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  for (const std::string& line : more) {
    if (std::ranges::count(lines, line) == 0) lines.push_back(line);
  }
}

}  // namespace

SampleSplit::SampleSplit(const Job& job, const Data& data, const Data& eval_data)
    : SampleSplit(job, samples_for(job.model, data, job.recipe, job.workers), eval_data, {}) {}

SampleSplit::SampleSplit(const Job& job, Samples data, const Data& eval_data, Shares shares) : survey_(job.model) {
  training_ = survey_.watched(std::move(data), true);
  Recipe undrawn = job.recipe;
  undrawn.samples = 0;
  validation_ = evaluation_ =
      survey_.watched(samples_for(job.model, eval_data, undrawn, job.workers), training_.count == 0);
  count_ = training_.count + evaluation_.count;
  notes_ = training_.notes;
  add_new(notes_, evaluation_.notes);
  warnings_ = training_.warnings;
  add_new(warnings_, evaluation_.warnings);

  const size_t most = training_.feedback.empty() ? shares.held_out : kMostHeldOutFrames;
  const size_t wanted = job.recipe.held_out > 0 ? std::min<size_t>(job.recipe.held_out, training_.count / 2)
                                                : std::min(training_.count / 8, most);
  if (evaluation_.count == 0 || shares.always_hold_out) hold_out(wanted, job.recipe.seed + 1);
  if (evaluation_.count == 0) evaluation_ = validation_;
  calibration_ = training_.count > shares.calibration ? a_few(job, training_, shares.calibration) : training_;
}

SampleSplit SampleSplit::of_parts(const Job& job, Samples calibration, Samples evaluation) {
  SampleSplit split(job, Data(), Data());
  split.count_ = calibration.count + evaluation.count;
  split.training_ = split.calibration_ = std::move(calibration);
  split.validation_ = split.evaluation_ = std::move(evaluation);
  split.held_out_ = true;
  return split;
}

void SampleSplit::hold_out(size_t wanted, uint64_t seed) {
  const size_t count = training_.count;
  if (count < kLeastToSplit) {
    validation_ = training_;
    held_out_ = evaluation_.count > 0;
    return;
  }
  if (!training_.feedback.empty()) {
    validation_ = stretch(training_, count - wanted, wanted);
    training_ = stretch(training_, 0, count - wanted);
    return;
  }
  Parts parts = split_with_each_setting(training_, Random(seed).permutation(count), wanted);
  if (!parts.shared.empty()) {
    notes_.push_back(fmt::format("the check also takes {} from calibration, as no other sets the switches that way",
                                 counted(parts.shared.size(), "sample")));
  }
  validation_ = select(training_, std::move(parts.before));
  training_ = select(training_, std::move(parts.after));
}

SampleSplit SampleSplit::for_refining(const Job& job) const {
  SampleSplit few = *this;
  if (job.recipe.held_out > 0 && evaluation_.feedback.empty()) {
    few.evaluation_ = a_few(job, evaluation_, Shares{}.held_out);
  }
  return few;
}

void SampleSplit::describe(Report& report, bool calibrated) const {
  report.calibration_samples += calibrated ? calibration_.count : 0;
  report.samples = calibrated || report.training ? count_ : evaluation_.count;
  report.warnings.insert(report.warnings.end(), warnings_.begin(), warnings_.end());
  report.notes.insert(report.notes.end(), notes_.begin(), notes_.end());
  // Where none could be kept out, the check says that they are too few.
  if (calibrated && held_out_ && report.calibration_samples < kLeastToSplit / 2) {
    report.warnings.push_back(fmt::format("the ranges rest on only {}, so other data may be clipped; give 100 or more",
                                          counted(report.calibration_samples, "sample")));
  }
  survey_.describe(report);
}

}  // namespace bitwright
