#include "bitwright/api/sample_split.h"

#include <mutex>

#include "bitwright/algorithms/feedback.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/api/planning.h"
#include "bitwright/base/random.h"
#include "bitwright/numerics/kernels.h"

namespace bitwright {
namespace {

constexpr size_t kLeastToSplit = 16;
constexpr size_t kMostHeldOutFrames = 1024;  // errors take time to build up

}  // namespace

struct SampleSplit::Ranges {
  std::vector<Value> inputs;
  std::mutex mutex;
  std::vector<Range> seen;
};

SampleSplit::SampleSplit(const Job& job, const Data& data, const Data& eval_data)
    : SampleSplit(job, samples_for(job.model, data, job.recipe, job.workers), eval_data, {}) {}

SampleSplit::SampleSplit(const Job& job, Samples data, const Data& eval_data, Shares shares)
    : ranges_(std::make_shared<Ranges>()) {
  const std::vector<Value>& inputs = ranges_->inputs = input_values(job.original());
  ranges_->seen.resize(inputs.size());
  training_ = watched(std::move(data));
  Recipe undrawn = job.recipe;
  undrawn.samples = 0;
  validation_ = evaluation_ = watched(samples_for(job.model, eval_data, undrawn, job.workers));
  count_ = training_.count + evaluation_.count;
  notes_ = training_.notes;
  notes_.insert(notes_.end(), evaluation_.notes.begin(), evaluation_.notes.end());
  warnings_ = training_.warnings;
  warnings_.insert(warnings_.end(), evaluation_.warnings.begin(), evaluation_.warnings.end());

  const size_t most = training_.feedback.empty() ? shares.held_out : kMostHeldOutFrames;
  const size_t wanted = job.recipe.held_out > 0 ? std::min<size_t>(job.recipe.held_out, training_.count / 2)
                                                : std::min(training_.count / 8, most);
  if (evaluation_.count == 0 || shares.always_hold_out) hold_out(wanted, job.recipe.seed + 1);
  if (evaluation_.count == 0) evaluation_ = validation_;
  calibration_ = training_.count > shares.calibration ? a_few(job, training_, shares.calibration) : training_;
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
  std::vector<size_t> order = Random(seed).permutation(count);
  const auto cut = order.begin() + static_cast<ptrdiff_t>(wanted);
  std::sort(order.begin(), cut);
  std::sort(cut, order.end());
  validation_ = select(training_, {order.begin(), cut});
  training_ = select(training_, {cut, order.end()});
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
  for (size_t i = 0; i < ranges_->seen.size(); ++i) {
    const Range seen = ranges_->seen[i];
    if (!seen.empty()) report.input_ranges.push_back({ranges_->inputs[i].name, seen.min, seen.max});
  }
}

Samples SampleSplit::watched(Samples samples) const {
  samples.read = [read = samples.read, ranges = ranges_](size_t index) {
    Sample sample = read(index);
    for (size_t i = 0; i < sample.size(); ++i) {
      const Tensor real = sample[i].cast(DType::Float32);
      const Range range = extent_of(real.values<float>()).range;
      const std::scoped_lock lock(ranges->mutex);
      ranges->seen[i] = ranges->seen[i].hull(range);
    }
    return sample;
  };
  return samples;
}

}  // namespace bitwright
